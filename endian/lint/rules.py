"""Load the description of each rule from rules.toml."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class LintRule:
    summary: str
    why: str
    advice: str
    example: str


_TABLES = tomllib.loads(files("endian.lint").joinpath("rules.toml").read_text("utf-8"))
RULES = {code: LintRule(**table) for code, table in _TABLES.items()}
