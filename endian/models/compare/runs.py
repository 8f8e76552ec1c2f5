"""Comparing three recorded runs: their exit codes, their output and their files."""

import codecs
import filecmp
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from endian.core.errors import EndianError
from endian.models.compare.binary import compare_bytes
from endian.models.compare.result import VARIES, OutputResult
from endian.models.compare.tensors import compare_tensors
from endian.models.compare.text import TextComparer
from endian.models.tolerance import Tolerance
from endian.qemu.engine.recording import Recording
from endian.serialization.files.mapped import Mapped

_STREAMS = ("stdout", "stderr")
# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
# An ELF file, or an archive with a table of symbols.
_MACHINE_CODE = re.compile(rb"\x7fELF.\x01|!<arch>\n/ ")
_BIG_MACHINE_CODE = re.compile(rb"\x7fELF.\x02|!<arch>\n/ ")
_CONTROL = re.compile(r"[\0-\x06\x0e-\x1a\x1c-\x1f]")
# Messages that say nothing about the command's results.
_NOISE = {
    "the 'Schema error' lines of Debian's onnxruntime": re.compile(
        r"^Schema error: Trying to register schema with name .*already registered.*\n\n?", re.M
    ),
    "onnxruntime's warning that it does not know the CPU": re.compile(
        r"^.*onnxruntime.*cpuid_info.*Unknown CPU vendor.*\n", re.M
    ),
}
_REDRAWN = re.compile(r"^.*\r(?=.)", re.M)


@dataclass(frozen=True)
class CommandComparison:
    runs: Sequence[Recording]
    outputs: list[OutputResult]
    tolerance: Tolerance

    @property
    def conclusion(self) -> tuple[str, str]:
        """SAME, DIFFERENT or NOT PROVEN, and the reason."""
        twin, big, again = (run.exit_code for run in self.runs)
        if twin != again:
            return "NOT PROVEN", f"in the twin, the command exits with {twin} and then with {again}"
        if twin != big:
            return "DIFFERENT", f"the exit code is {big} on s390x, and {twin} in the twin"
        if twin:
            return "NOT PROVEN", f"the command fails on both, with the exit code {twin}"
        if names := self._names("different"):
            return "DIFFERENT", f"in {names}"
        if outside := sorted({path for run in self.runs for path in run.outside}):
            return "NOT PROVEN", (
                f"the command wrote to {outside[0]}, which is outside the workspace and is not "
                "compared: have it write inside the project"
            )
        left_out = self._names("not compared")
        if not any(each.compared for each in self.outputs if each.verdict == "same"):
            if left_out:
                return "NOT PROVEN", f"nothing could be compared in {left_out}"
            return "NOT PROVEN", "the command printed and wrote nothing to compare"
        reason = "s390x and the twin print the same, and write the same in the checkout"
        return "SAME", f"{reason}; not compared: {left_out}" if left_out else reason

    @property
    def ok(self) -> bool:
        return self.conclusion[0] == "SAME"

    def as_json(self) -> dict[str, Any]:
        verdict, reason = self.conclusion
        runs = dict(zip(("twin", "s390x", "twin_again"), self.runs, strict=True))
        return {
            "ok": self.ok,
            "verdict": verdict,
            "reason": reason,
            "exit_codes": {name: run.exit_code for name, run in runs.items()},
            "tolerance": str(self.tolerance),
            "outputs": [each.as_json() for each in self.outputs],
            "kept": None if self.ok else {name: str(run.folder) for name, run in runs.items()},
        }

    def _names(self, verdict: str) -> str:
        names = [each.name for each in self.outputs if each.verdict == verdict]
        return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")


def compare_runs(runs: Sequence[Recording], tolerance: Tolerance) -> CommandComparison:
    outputs = []
    for name in _STREAMS:
        paths = [run.folder / name for run in runs]
        if any(path.stat().st_size for path in paths):
            outputs.append(_compare(name, paths, runs, tolerance))
    outputs += _files(runs, tolerance)
    twin, big, again = (set(run.deleted) for run in runs)
    for side, names in ("in the twin", (twin & again) - big), ("on s390x", big - twin - again):
        outputs += [OutputResult(n, differences=[f"deleted only {side}"]) for n in sorted(names)]
    return CommandComparison(runs, outputs, tolerance)


def _files(runs: Sequence[Recording], tolerance: Tolerance) -> Iterator[OutputResult]:
    def compare(*names: str) -> OutputResult:
        paths = [run.folder / "files" / name for run, name in zip(runs, names, strict=True)]
        label = f"./{names[1]}" if names[1] in _STREAMS else names[1]
        return _compare(label, paths, runs, tolerance)

    twin, big, again = (set(run.written) for run in runs)
    steady = twin & again
    for name in sorted(steady):
        if name in big:
            yield compare(name, name, name)
        else:
            yield OutputResult(name, differences=["written only in the twin"])
    rest = [_in_order_of_writing(run, set(run.written) - steady) for run in runs]
    if len(set(map(len, rest))) == 1:  # Their names hold a time or something random.
        for names in zip(*rest, strict=True):
            result, of_names = compare(*names), OutputResult("")
            TextComparer(of_names, tolerance, [0, 0, 0]).compare(names)
            if of_names.differences:
                result.differences.append(f"it is called {names[0]} in the twin")
            result.ignore(1, f"its name ({names[0]} and {names[2]} in the twin)")
            yield result
    elif len(rest[0]) == len(rest[2]):
        for side, unpaired in ("in the twin", rest[0]), ("on s390x", rest[1]):
            yield from (OutputResult(n, differences=[f"written only {side}"]) for n in unpaired)
    else:  # The twin's runs do not agree on how many files there are.
        yield from (
            OutputResult(name, not_compared=VARIES) for name in sorted({*rest[0], *rest[1]})
        )


def _in_order_of_writing(run: Recording, names: set[str]) -> list[str]:
    def key(name: str) -> tuple[object, ...]:
        path = run.folder / "files" / name
        # Files are paired by suffix first, since a file system's clock is coarse.
        return re.findall(r"\.\w{1,4}$", name), name.count("/"), path.lstat().st_mtime_ns, path.name

    return sorted(names, key=key)


def _compare(
    name: str, paths: Sequence[Path], runs: Sequence[Recording], tolerance: Tolerance
) -> OutputResult:
    result = OutputResult(name)
    if any(path.is_symlink() for path in paths):
        texts = [f"a link to {p.readlink()}" if p.is_symlink() else "a file" for p in paths]
    elif name not in _STREAMS and filecmp.cmp(paths[0], paths[1], shallow=False):
        return OutputResult(name, "byte", compared=paths[0].stat().st_size)
    else:
        with suppress(EndianError):
            if of_tensors := compare_tensors(name, paths, tolerance):
                return of_tensors
        contents = [Mapped.open(path).data for path in paths]
        if _MACHINE_CODE.match(contents[0]) and _BIG_MACHINE_CODE.match(contents[1]):
            return OutputResult(name, not_compared="it is machine code, for each CPU")
        texts = [text for data in contents if (text := _text(data, name)) is not None]
        if len(texts) < len(paths):
            compare_bytes(result, [np.frombuffer(data, np.uint8) for data in contents])
            return result
    for at, run in enumerate(runs):
        for path, shared_name in run.own_paths.items():
            texts[at] = texts[at].replace(path, shared_name)
    patterns = _NOISE if name in _STREAMS else {}
    if name == "stderr":
        patterns = {**patterns, "the earlier states of lines that were redrawn": _REDRAWN}
    # What is removed here must not make the output count as one that varies.
    notes = OutputResult(name)
    for what, pattern in patterns.items():
        notes.ignore(max(len(pattern.findall(text)) for text in texts), what)
        texts = [pattern.sub("", text) for text in texts]
    TextComparer(result, tolerance, [run.seconds for run in runs]).compare(texts)
    result.ignored += notes.ignored
    result.ignored_examples += notes.ignored_examples
    return result


def _text(data: Any, name: str) -> str | None:
    """Decode text by its byte order mark, or as UTF-8. Return None for binary data."""
    marked = (codec for codec, marks in _MARKS.items() if bytes(data[:4]).startswith(marks))
    if name == "stderr":  # Messages may quote any bytes.
        return str(data, "utf-8", "surrogateescape")
    try:
        text = str(data, next(marked, "utf-8"))
    except UnicodeDecodeError:
        return None
    return None if _CONTROL.search(text) else text
