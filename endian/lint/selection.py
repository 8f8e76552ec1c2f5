"""Apply the settings `select`, `ignore` and `exclude` to rules and files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from endian.core.errors import MalformedError, needs_extra
from endian.lint.rules import RULES
from endian.settings import Settings


def chosen_rules(settings: Settings) -> set[str]:
    """Return the codes that `select` and `ignore` leave. As in ruff, the longer prefix wins."""
    selected = _prefixes("select", settings.select)
    ignored = _prefixes("ignore", settings.ignore)
    return {code for code in RULES if _longest(selected, code) > _longest(ignored, code)}


def exclusion(settings: Settings) -> Callable[[Path], bool]:
    """Return a test for the paths that `exclude`, which is written like .gitignore, leaves out."""
    if not settings.exclude:
        return lambda _: False
    with needs_extra("linter"):
        from pathspec import GitIgnoreSpec
    try:
        spec = GitIgnoreSpec.from_lines(settings.exclude)
    except ValueError as error:
        raise MalformedError(f"exclude: {error}") from None
    root = settings.settings_dir or Path.cwd()

    def is_excluded(path: Path) -> bool:
        whole = path.parent.resolve() / path.name
        if not whole.is_relative_to(root):
            return False
        ending = "/" if os.path.isdir(whole) else ""  # noqa: PTH112 (It never raises.)
        return spec.match_file(whole.relative_to(root).as_posix() + ending)

    return is_excluded


def _prefixes(key: str, written: Iterable[str]) -> list[str]:
    prefixes = ["" if each == "ALL" else each for each in map(str.upper, written)]
    for prefix in prefixes:
        if not any(code.startswith(prefix) for code in RULES):
            raise MalformedError(
                f"{key}: there is no rule {prefix!r}; choose from {', '.join(RULES)}"
            )
    return prefixes


def _longest(prefixes: list[str], code: str) -> int:
    return max((len(each) for each in prefixes if code.startswith(each)), default=-1)
