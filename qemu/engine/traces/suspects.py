"""Lint's findings, as suspects where a trace cannot see."""

import linecache
import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from endian.core.errors import EndianError
from endian.lint.findings import LintFinding, LintReport
from endian.lint.run import lint_paths
from endian.lint.sources import language_of, source_files
from endian.qemu.engine.traces.comparison import converts
from endian.qemu.engine.traces.origins import FaultOrigin
from endian.qemu.plugin.tracing.steps import TracedStep

_MOST_SUSPECTS = 5
# A statement goes on after a line with one of these endings.
_CONTINUED = tuple(",(=|&+")
# A path, a line's number and its function.
_Line = tuple[str, int, str]


class Suspects:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._findings_in = cache(lambda path: lint_paths([root / path]).findings)

    def __call__(self, origin: FaultOrigin | None, steps: Sequence[TracedStep]) -> list[str]:
        """The lines to print for one failure. `steps` are all of that test's."""
        others = sorted({name for step in steps for name in step.compiled})
        ran = {(step.path, step.function) for step in steps if step.owner != "dependency"}
        try:
            if origin and origin.step.compiled:
                return self.compiled(origin.step.compiled, others)
            if origin and origin.is_settled and (origin.certain or converts(origin.step)):
                return []
            return self.python(sorted(ran)) or (self.compiled(others, []) if others else [])
        except EndianError as error:
            return [f"  lint could not look for suspects: {error}"]

    @cached_property
    def _files(self) -> list[Path]:
        return source_files([self._root], {})

    @cached_property
    def _report(self) -> LintReport:
        return lint_paths(file for file in self._files if language_of(file) != "python")

    def compiled(self, called: Sequence[str], others: Sequence[str]) -> list[str]:
        """List suspects in the compiled functions that `called`, and then `others`, can reach."""
        report = self._report
        if report.lacks_parsers:
            return ["  lint needs endian[linter] to look for suspects in C and C++"]
        # A dependency's source is not here, and the project's would be the wrong place to look.
        called, others = ([name for name in each if self._has(name)] for each in (called, others))
        if not (called and report.files):
            return [
                "  lint found no source file for that module in the checkout, so it has no suspects"
            ]
        near, far = (self._distances(names) for names in (called, others))

        def rank(finding: LintFinding) -> tuple[bool, bool, bool, int]:
            name = finding.function
            plausible = finding.likely or near.get(name) == 0
            return not plausible, name not in near, name not in far, near.get(name, 0)

        # A finding outside any function is in a table, such as that of a type's members.
        reached = [f for f in report.findings if not f.function or f.function in near | far]
        return self._lines(sorted(reached, key=rank)) or ["  lint finds no suspect there"]

    def among(self, ran: Sequence[_Line], settled: Sequence[_Line]) -> list[str]:
        """List suspects on the compiled lines that `ran`, but for those that are `settled`."""
        order = {each[:2]: at for at, each in reversed(list(enumerate(ran)))}
        files, known, ranked = {each[0] for each in ran}, {each[:2] for each in settled}, []
        for each in self._report.findings:
            path, line = os.path.relpath(each.path, self._root), each.line
            first = line
            while linecache.getline(str(each.path), first - 1).rstrip().endswith(_CONTINUED):
                first -= 1
            at = next((order[path, n] for n in range(first, line + 1) if (path, n) in order), None)
            if at is None and (path, line - 1) in order:
                at = order.get((path, line + 1))  # A line that only casts may have no event.
            if at is None and path in files and not each.function:
                at = len(ran)
            if at is not None and (path, line) not in known:
                ranked.append((not each.likely, at, each))
        return self._lines([each for *_, each in sorted(ranked)])

    def _has(self, called: str) -> bool:
        package = called.partition(".")[0].strip("_")
        word = re.compile(rf"(?<![a-z0-9])(lib|py)?{re.escape(package)}(module)?(?![a-z0-9])", re.I)
        paths = (str(file.relative_to(self._root)) for file in self._files)
        if called.rpartition(".")[2] in self._report.exported or any(map(word.search, paths)):
            return True
        # A module's file may have any name, but its entry point has the module's own.
        entries = [f"PyInit_{part}".encode() for part in called.split(".")[:-1]]
        sources = (file.read_bytes() for file in self._files if language_of(file) != "python")
        return any(entry in source for source in sources for entry in entries)

    def _distances(self, names: Sequence[str]) -> dict[str, int]:
        pairs = [pair for name in names for pair in self._report.distances(name).items()]
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def python(self, ran: Sequence[Sequence[str]]) -> list[str]:
        """List suspects in the functions that ran, each given by its path and qualified name."""
        found = {
            finding
            for path, function in ran
            if (self._root / path).is_file()
            for finding in self._findings_in(path)
            if finding.function == function.rpartition(".")[2].replace("<module>", "")
        }
        return self._lines(sorted(found, key=lambda each: (not each.likely, each)))

    def _lines(self, found: Sequence[LintFinding]) -> list[str]:
        lines = ["  suspects, from lint, which may be wrong:"] if found else []
        for each in found[:_MOST_SUSPECTS]:
            inside = f", in {each.function}" if each.function else ""
            where = f"{each.path.relative_to(self._root)}:{each.line}{inside}"
            lines.append(f"    {where}: {each.rule} {each.message}")
        if more := len(found[_MOST_SUSPECTS:]):
            lines.append(f"    and {more} more, which `endian lint --all` lists")
        return lines
