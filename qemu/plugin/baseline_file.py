"""The file of known s390x failures.

    # endian baseline 2
    test_wire.py::test_header => AssertionError  # The length is in host order.
    test_wire.py::test_sizes[*] => AssertionError|error

Each line has a test's id, in which `*` stands for any text and `\\*` for a star. After `=>` come
the kinds of failure that are known. A line without them accepts any failure. Version 1 has only
ids, with no patterns, kinds or trailing comments.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# The reason with which a known failure is reported as an expected one.
KNOWN = "a known s390x failure"
_FIRST_WORDS, _VERSION = "# endian baseline ", "2"
_WITH_KINDS = re.compile(r"(.+?)\s+=>\s+([\w.|]+)(\s+#.*)?")
# A parameter may hold a `#`, but then the id goes on to a closing bracket.
_WITHOUT_KINDS = re.compile(r"([^\[]+?(?:\[.*\])?|.+?)()(\s+#.*)?")


class BaselineError(Exception):
    pass


class BaselineLine(NamedTuple):
    """One line of the file. A comment that stands alone has no pattern."""

    pattern: str
    kinds: tuple[str, ...] = ()
    comment: str = ""

    def matches(self, nodeid: str) -> bool:
        if "*" not in self.pattern:
            return self.pattern == nodeid
        parts = (part.replace("\\*", "*") for part in re.split(r"(?<!\\)\*", self.pattern))
        return bool(re.fullmatch(".*".join(map(re.escape, parts)), nodeid, re.DOTALL))

    def accepts(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    def __str__(self) -> str:
        kinds = f" => {'|'.join(self.kinds)}" if self.kinds else ""
        return "  ".join(filter(None, [self.pattern + kinds, self.comment]))


class Baseline:
    def __init__(self, path: Path, *, updating: bool) -> None:
        self.path, self._updating = path, updating
        # What this run has shown: passes, the kinds of excused failures, and changed failures.
        self.passed: set[str] = set()
        self.known: dict[str, set[str]] = {}
        self._changed: dict[str, str] = {}
        self.lines = [BaselineLine("", (), "# Tests known to fail on s390x.")]
        try:
            first, *rest = path.read_text(encoding="utf-8-sig").rstrip().split("\n")
        except FileNotFoundError:
            if updating:
                return
            raise BaselineError(f"{path} is missing; --endian-baseline-update writes it") from None
        except (OSError, UnicodeError) as error:
            raise BaselineError(f"cannot read the baseline {path}: {error}") from None
        version = first.strip().removeprefix(_FIRST_WORDS)
        if first.startswith(_FIRST_WORDS) and version in ("1", _VERSION):
            self.lines = [_parse(line.strip(), version) for line in rest]
        elif first.startswith(_FIRST_WORDS):
            raise BaselineError(f"{path} is from a newer endian ({first[2:]}); upgrade endian")
        elif first or rest:
            wanted = _FIRST_WORDS + _VERSION
            raise BaselineError(f"{path} is no baseline: it must start with {wanted}")

    def lines_for(self, nodeid: str) -> list[BaselineLine]:
        return [line for line in self.lines if line.pattern and line.matches(nodeid)]

    def excuses(self, nodeid: str, kind: str) -> bool:
        return any(line.accepts(kind) for line in self.lines_for(nodeid))

    def note_failure(self, nodeid: str, kind: str, *, excused: bool) -> None:
        if excused:
            self.known.setdefault(nodeid, set()).add(kind)
        elif self.lines_for(nodeid):
            self._changed[nodeid] = kind

    def conclude(self, name: str, is_kept: Callable[[str], bool]) -> list[str]:
        """Return the lines for the summary, after writing the file anew if that was asked for.

        A line whose tests did not run is removed if `is_kept` is false for its pattern.
        """
        lines = [f"{len(self.known)} known s390x failure(s), listed in {name}"]
        for nodeid, kind in self._changed.items():
            lines.append(f"{nodeid} is listed, but now fails in another way: {kind}")
        if self._updating:
            added, removed = self._update(is_kept)
            lines.append(f"{name} is written: {added} added, {removed} removed")
        elif fixed := self._fixed():
            lines.append(f"{len(fixed)} now pass(es); --endian-baseline-update drops them:")
            lines += [f"  {line.pattern}" for line in fixed]
        return lines

    def _fixed(self) -> list[BaselineLine]:
        """The lines whose tests have passed, and none of whose tests has failed."""
        passed, failed = self.passed, {*self.known, *self._changed}

        def covers(line: BaselineLine, tests: set[str]) -> bool:
            return any(map(line.matches, tests)) if "*" in line.pattern else line.pattern in tests

        return [line for line in self.lines if covers(line, passed) and not covers(line, failed)]

    def _update(self, is_kept: Callable[[str], bool]) -> tuple[int, int]:
        """Return how many lines were added and removed."""
        fixed, failed, kept = self._fixed(), self.known, []
        for line in self.lines:
            kinds = {kind for nodeid in filter(line.matches, failed) for kind in failed[nodeid]}
            if kinds:
                # Other tests that a pattern covers may not have run.
                kinds.update(line.kinds if "*" in line.pattern else ())
                kept.append(line._replace(kinds=tuple(sorted(kinds))))
            elif not line.pattern or (line not in fixed and is_kept(line.pattern)):
                kept.append(line)
        new = [nodeid for nodeid in sorted(failed) if not self.lines_for(nodeid)]
        added = [BaselineLine(_escape(nodeid), tuple(sorted(failed[nodeid]))) for nodeid in new]
        text = "\n".join([_FIRST_WORDS + _VERSION, *map(str, kept + added), ""])
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(f".{target.name}.{os.getpid()}")
        staging.write_text(text, encoding="utf-8", errors="backslashreplace")
        staging.replace(target)
        return len(added), len(self.lines) - len(kept)


def _parse(line: str, version: str) -> BaselineLine:
    if not line or line.startswith("#"):
        return BaselineLine("", (), line)
    if version == "1":
        return BaselineLine(_escape(line))
    found = _WITH_KINDS.fullmatch(line) or _WITHOUT_KINDS.fullmatch(line)
    pattern, kinds, comment = found.groups("") if found else (line, "", "")
    return BaselineLine(pattern, tuple(filter(None, kinds.split("|"))), comment.strip())


def _escape(nodeid: str) -> str:
    return nodeid.replace("*", "\\*")
