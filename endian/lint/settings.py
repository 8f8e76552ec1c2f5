"""Which rules run, on which files: an option, then an `ENDIAN_*` variable, then `[tool.endian]`."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError, located, needs_extra
from endian.lint.rules import RULES


def chosen_rules(start: Path, options: Mapping[str, str | None]) -> set[str]:
    """The codes that `select` and `ignore` leave. As in ruff, the longer prefix wins."""
    file, table = _nearest_table(start.resolve())
    lists = {}
    for key, default in (("select", [""]), ("ignore", [])):
        variable = f"ENDIAN_{key.upper()}"
        if (text := options.get(key)) is not None:
            where, value = f"--{key}", text.replace(",", " ").split()
        elif text := os.environ.get(variable, "").strip():
            where, value = variable, text.replace(",", " ").split()
        else:
            where, value = f"{file}: {key}", table.get(key, default)
        if key == "ignore" and options.get("select") is not None and options.get(key) is None:
            value = []  # Whoever asks for a rule by name wants it.
        with located(where):
            lists[key] = _prefixes(value)

    def fit(key: str, code: str) -> int:
        return max((len(each) for each in lists[key] if code.startswith(each)), default=-1)

    return {code for code in RULES if fit("select", code) > fit("ignore", code)}


def exclusion(start: Path) -> Callable[[Path], bool]:
    """Whether `exclude`, which is written as .gitignore is, leaves a file or folder out."""
    file, table = _nearest_table(start.resolve())
    root = file.parent if file else Path.cwd()
    variable = os.environ.get("ENDIAN_EXCLUDE", "").strip()
    with located("ENDIAN_EXCLUDE" if variable else f"{file}: exclude"):
        patterns = _strings(variable.split(",") if variable else table.get("exclude", []))
        if not patterns:
            return lambda _: False
        with needs_extra("linter"):
            from pathspec import GitIgnoreSpec
        try:
            spec = GitIgnoreSpec.from_lines(each.strip() for each in patterns)
        except ValueError as error:
            raise MalformedError(str(error)) from None

    def is_excluded(path: Path) -> bool:
        whole = path.parent.resolve() / path.name
        if not whole.is_relative_to(root):
            return False
        ending = "/" if os.path.isdir(whole) else ""  # noqa: PTH112 (It never raises.)
        return spec.match_file(whole.relative_to(root).as_posix() + ending)

    return is_excluded


def _strings(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise MalformedError(f"must be a list of strings, not {value!r}")
    return value


def _prefixes(value: object) -> list[str]:
    prefixes = ["" if each.upper() == "ALL" else each.strip().upper() for each in _strings(value)]
    for prefix in prefixes:
        if not any(code.startswith(prefix) for code in RULES):
            raise MalformedError(f"there is no rule {prefix!r}; choose from {', '.join(RULES)}")
    return prefixes


def _nearest_table(start: Path) -> tuple[Path | None, dict[str, Any]]:
    for folder in (start, *start.parents):
        if os.path.isfile(file := folder / "pyproject.toml"):  # noqa: PTH113 (It never raises.)
            try:
                tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
            except ValueError as error:
                raise MalformedError(f"{file}: not valid TOML: {error}") from None
            table = tools.get("endian", {}) if isinstance(tools, dict) else {}
            if not isinstance(table, dict):
                raise MalformedError(f"{file}: tool.endian must be a table")
            return file, {key.lower(): value for key, value in table.items()}
    return None, {}
