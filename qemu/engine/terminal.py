"""Shows the s390x run as it goes, and the end of the whole run, in pytest's manner."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from endian.core.errors import printable
from endian.qemu.engine.reports import TAG, Reports, crash_of, skip_reason
from endian.qemu.engine.results import Results
from endian.qemu.engine.sessions import SessionResult
from endian.qemu.plugin.protocol import PlainReport

_RED, _GREEN, _YELLOW = "31", "32", "33"
_COLOURS = {"failed": _RED, "error": _RED, "passed": _GREEN}
_CATEGORIES = (
    "failed",
    "passed",
    "skipped",
    "deselected",
    "xfailed",
    "xpassed",
    "warning",
    "error",
)
# The letters by which `-r` asks for a list of each category.
_LISTS = {
    "failed": "f",
    "error": "E",
    "skipped": "s",
    "xfailed": "x",
    "xpassed": "X",
    "passed": "p",
}
_MOST_WARNINGS = 20


class Terminal:
    """Prints the report. `options` are the first session's, such as its verbosity."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self.verbosity: int = options.get("verbose") or 0
        self._width = max(40, shutil.get_terminal_size().columns)
        self._column = 0
        self._file: str | None = None
        self._percent = ""

    def heading(self, title: str, fill: str = "=", colour: str | None = None) -> None:
        self.end_line()
        self._line(f" {printable(title)} ".center(self._width, fill), colour)

    def section(self, title: str, lines: Sequence[str]) -> None:
        if lines:
            self.heading(title)
        for line in lines:
            self._line("\n".join(map(printable, line.split("\n"))))

    def show(self, session: SessionResult, test: Reports) -> None:
        """Show a test that has just ended. A failure is shown in full at once."""
        done, total = len(session.tests), len(session.collected or ())
        for report in test:
            category, letter, word = report.status
            colour = _COLOURS.get(category, _YELLOW)
            if word and self.verbosity > 0:
                self._write(f"{printable(report.nodeid)}{TAG} ")
                self._write(word, colour)
            elif letter:
                self._begin_line(report.nodeid.partition("::")[0])
                self._write(letter, colour)
            self._percent = f"[{min(100, 100 * done // total):3}%]" if total else ""
            if self.verbosity > 0 or self._column >= self._width - 8:
                self.end_line()
        for report in test:
            if report.outcome == "failed":
                self._show_failure(report)

    def end_line(self) -> None:
        if self._column:
            self._line(f" {self._percent.rjust(self._width - self._column - 2)}".rstrip())
        self._file = None

    def warnings(self, results: Results) -> None:
        """Show the warnings that only s390x gave."""
        native = {each.text for each in results.native.warnings} if results.native else set()
        texts = Counter(each.text for each in results.s390x.warnings) if results.s390x else {}
        lines = [text for text in texts if text not in native]
        if len(lines) > _MOST_WARNINGS and self.verbosity < 1:
            lines[_MOST_WARNINGS:] = [f"and {len(lines) - _MOST_WARNINGS} more, which -v lists"]
        if not self._options.get("disable_warnings"):
            self.section(f"warnings summary{TAG}", lines)

    def short_summary(self, results: Results) -> None:
        """List the s390x results that `-r` asks for. By default, the verdicts have listed them."""
        asked, lines = self._options.get("reportchars") or "fE", []
        asked = asked.replace("a", "sxXEf").replace("A", "psxXEf").replace("F", "f")
        if asked == "fE":
            return
        for name, test in results.s390x_tests.items():
            verdict = results.verdicts.get(name)
            for report in (each for each in test if _LISTS.get(each.status[0], "-") in asked):
                detail = skip_reason(report)
                if report.outcome == "failed":
                    detail = crash_of(report).message.partition("\n")[0]
                    detail = f"{verdict.value}: {detail}" if verdict else detail
                title = f"{report.status[2] or report.status[0].upper()} {report.nodeid}{TAG}"
                lines.append(f"{title} - {detail}" if detail else title)
        self.section(f"short test summary info{TAG}", lines)

    def totals(self, sessions: Iterable[SessionResult], seconds: float, *, passed: bool) -> None:
        found = Counter[str]()
        for session in sessions:
            found.update(report.status[0] for test in session.tests.values() for report in test)
            found["warning"] += len(session.warnings)
            found["deselected"] = found["deselected"] or session.deselected
        parts = []
        for word in dict.fromkeys([*_CATEGORIES, *found]):
            if word and found[word]:
                plural = "s" if found[word] > 1 and word in ("warning", "error") else ""
                parts.append(f"{found[word]} {word}{plural}")
        text = f"{', '.join(parts) or 'no tests ran'} in {seconds:.2f}s"
        if self.verbosity >= 0:
            self.heading(text, colour=_GREEN if passed else _RED)
        elif self.verbosity == -1:
            self._line(text, _GREEN if passed else _RED)

    def _begin_line(self, file: str) -> None:
        # xdist's workers take turns, so a file's name would be repeated for nearly every test.
        if self.verbosity == 0 and file != self._file and not self._options.get("numprocesses"):
            self.end_line()
            self._write(f"{printable(file)}{TAG} ")
            self._file = file

    def _show_failure(self, report: PlainReport) -> None:
        style, crash = self._options.get("tbstyle"), crash_of(report)
        if style == "no":
            return
        self.end_line()
        if style == "line":
            self._line(f"{crash.path}:{crash.lineno}: {crash.message.splitlines()[0]}")
            return
        title = (report.location[2] if report.location else report.nodeid) + TAG
        prefix = {"call": "", "collect": "ERROR in "}.get(report.when)
        prefix = f"ERROR at {report.when} of " if prefix is None else prefix
        self.heading(prefix + title, "_", _RED)
        for line in (report.text or "").splitlines():
            self._line(line, _RED if line.startswith("E ") else None)
        wanted = self._options.get("showcapture") or "all"
        for name, text in report.sections:
            if wanted == "all" or wanted in name:
                self.heading(name, "-")
                self._line(text.removesuffix("\n"))

    def _line(self, text: str, colour: str | None = None) -> None:
        self._write(text, colour)
        self._write("\n")
        self._column = 0

    def _write(self, text: str, colour: str | None = None) -> None:
        self._column += len(text)
        sys.stdout.write(
            f"\x1b[{colour}m{text}\x1b[0m" if colour and self._options.get("color") else text
        )
        sys.stdout.flush()
