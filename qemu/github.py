"""A test run's results as GitHub Actions shows them: a job summary, and annotations on lines."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from endian import progress

# GitHub drops a summary over 1 MiB, and each step's annotations after the tenth of a level.
_SUMMARY_BYTES = 900_000
_ANNOTATIONS = 10
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class FailedTest:
    name: str
    verdict: str  # Empty if there is none, as under `--endian=big`.
    message: str
    path: Path | None = None  # The faulty line's file.
    line: int | None = None
    certain: bool = False  # Comparing runs found that line. Otherwise it is a guess.


@dataclass(frozen=True)
class JobResults:
    passed: bool
    counts: Mapping[str, Mapping[str, int]]  # Such as {"s390x": {"failed": 1, "passed": 9}}.
    failures: Sequence[FailedTest] = ()
    notes: Sequence[str] = ()  # Substituted packages, and all else that the run does not prove.


def publish(results: JobResults, root: Path) -> None:
    """On GitHub Actions, print the annotations and add to the job summary; elsewhere, do nothing.

    `root` is the project's folder, to which the failures' paths may be relative.
    """
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    root = root.resolve()
    checkouts = (folder for folder in (root, *root.parents) if (folder / ".git").exists())
    repository = next(checkouts, Path(os.environ.get("GITHUB_WORKSPACE", root)).resolve())
    failures = [_relative_to(repository, root, failure) for failure in results.failures]
    for command in annotations(failures):
        print(command, flush=True)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(job_summary(replace(results, failures=failures)))
        except OSError as error:
            progress.warn(f"cannot write the job summary to {path}: {error.strerror}")


def _relative_to(repository: Path, root: Path, failure: FailedTest) -> FailedTest:
    if failure.path is None:
        return failure
    path = (root / failure.path).resolve()
    inside = path.is_relative_to(repository)
    return replace(failure, path=path.relative_to(repository) if inside else path)


def job_summary(results: JobResults) -> str:
    """Return the summary's Markdown.

    Users' text stands only in HTML blocks, where Markdown has no effect, and inside code
    elements, where GitHub makes no links, mentions or emoji.
    """
    outcomes = list(dict.fromkeys(name for counts in results.counts.values() for name in counts))
    counted = [
        _row("td", _code(run), *(str(counts.get(name, 0)) for name in outcomes))
        for run, counts in results.counts.items()
    ]
    parts = [f"## endian: {'passed' if results.passed else 'failed'}"]
    parts.append(_table(["Run", *map(_escaped, outcomes)], counted))
    if results.notes:
        items = [f"<li>{_code(note)}</li>" for note in results.notes]
        parts += ["### Substitutions and caveats", "\n".join(["<ul>", *items, "</ul>"])]
    rows, size = [], sum(len(part.encode()) for part in parts)
    for failure in results.failures:
        message = f"<pre>{_escaped(failure.message)}</pre>"
        verdict = _escaped(failure.verdict)
        row = _row("td", _code(failure.name), verdict, _place(failure), message)
        if (size := size + len(row.encode())) > _SUMMARY_BYTES:
            break
        rows.append(row)
    if rows:
        parts += ["### Failures", _table(["Test", "Verdict", "Line", "Message"], rows)]
    if left_out := len(results.failures) - len(rows):
        parts.append(f"The log has {left_out} more, which did not fit here.")
    return "\n\n".join(parts) + "\n\n"


def annotations(failures: Sequence[FailedTest]) -> list[str]:
    """Return a workflow command for each faulty line, and for each failure that has none.

    A path that is relative is taken to be in the repository. Lines that are certain come first.
    """
    groups: dict[object, list[FailedTest]] = {}
    for failure in sorted(failures, key=lambda each: (not each.certain, each.path is None)):
        key = (failure.path, failure.line, failure.verdict) if failure.path else failure
        groups.setdefault(key, []).append(failure)
    commands = [_annotation(group) for group in list(groups.values())[:_ANNOTATIONS]]
    if len(groups) > _ANNOTATIONS:
        commands.append(f"::notice::The job summary has all {len(failures)} failures.")
    return commands


def _annotation(group: Sequence[FailedTest]) -> str:
    first = group[0]
    title = first.name if len(group) == 1 else f"{first.name} and {len(group) - 1} more"
    properties = {"title": f"{first.verdict}: {title}" if first.verdict else title}
    message = first.message
    if first.path:
        found = "The CPUs first differ at" if first.certain else "A guess: the fault may be at"
        message = f"{found} {_location(first)}\n{message}"
        if not first.path.is_absolute():
            properties["file"] = first.path.as_posix()
            if first.line:
                properties["line"] = str(first.line)
    listed = ",".join(
        f"{name}={_command_text(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::error {listed}::{_command_text(message)}"


def _command_text(text: str) -> str:
    return _shortened(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _location(failure: FailedTest) -> str:
    return f"{failure.path}:{failure.line}" if failure.line else str(failure.path)


def _place(failure: FailedTest) -> str:
    if failure.path is None:
        return ""
    return _code(_location(failure)) + ("" if failure.certain else " (a guess)")


def _table(headings: Sequence[str], rows: Sequence[str]) -> str:
    return "\n".join(["<table>", _row("th", *headings), *rows, "</table>"])


def _row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _code(text: str) -> str:
    return f"<code>{_escaped(text)}</code>"


def _escaped(text: str) -> str:
    """Escape text for HTML, line breaks included, since an empty line would end the block."""
    return "&#10;".join(html.escape(_shortened(text)).splitlines())


def _shortened(text: str) -> str:
    """Cut long text short, and escape the bytes of a name that are not valid UTF-8."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
