"""The results of a lint run."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, order=True)
class LintFinding:
    path: Path
    line: int
    column: int
    """Counted in characters, from 1."""
    rule: str
    message: str
    likely: bool
    """Whether it is shown by default, and not only by `--all`."""
    function: str = ""
    """The enclosing function, without its class; empty at the top of a file."""


@dataclass
class LintReport:
    findings: list[LintFinding] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)
    """The files that could not be read or parsed, and why."""
    other_languages: Counter[str] = field(default_factory=Counter)
    """The number of source files that lint has no rules for, by suffix."""
    lacks_parsers: bool = False
    """Whether files went unread because tree-sitter is not installed."""
    files: int = 0
    """The number of files that were read."""
    lines: int = 0
    calls: dict[str, set[str]] = field(default_factory=dict)
    """For each compiled function, the names that it calls."""
    exported: dict[str, set[str]] = field(default_factory=dict)
    """For each name that Python sees, the C or Rust functions behind it."""

    def distances(self, called: str) -> dict[str, int]:
        """Count the calls from `called`, a Python or C name, to each function that it reaches."""
        name = called.rpartition(".")[2]
        found: dict[str, int] = {}
        level, depth = self.exported.get(name) or {name}, 0
        while level:
            found |= dict.fromkeys(level, depth)
            level = {each for caller in level for each in self.calls.get(caller, ())} - set(found)
            depth += 1
        return found
