"""`endian compare -- COMMAND...`: does it give the same results on s390x?"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from endian import progress
from endian.checkout import find_root
from endian.cli import _images
from endian.cli._options import add_listing
from endian.cli._report import FEW, Page, ReportTable, Row, count_text, show
from endian.cli._runs import add_tolerance
from endian.core.errors import MalformedError
from endian.models.compare.result import OutputResult
from endian.models.compare.runs import CommandComparison, compare_runs
from endian.models.tolerance import Tolerance
from endian.qemu import cache
from endian.qemu.container import Container
from endian.qemu.engine.guests import Description
from endian.qemu.engine.recording import CommandRecorder
from endian.qemu.engine.workspace import Workspace, find_checkout

# s390x runs between the twin's runs, so a clock that has moved by then differs between those too.
_RUNS = {"twin": "in the twin", "s390x": "on s390x", "twin-again": "in the twin again"}
_SEVERITY = {"same": 0, "not compared": 1, "different": 2}


def configure(parser: argparse.ArgumentParser) -> None:
    add_tolerance(parser)
    add_listing(parser, "output")
    _images.add_image(parser)
    _images.add_backend(parser)
    _images.add_verbose(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the command, after --")


def run(args: argparse.Namespace) -> int:
    settings, argv = _images.settings_from(args), _images.command_from(args)
    if not argv:
        raise MalformedError("name a command, as in `endian compare -- python3 predict.py`")
    # The twin's packages follow those of s390x, so that guest is made first.
    big, twin = (_images.guest_for(settings, argv, args, twin=each) for each in (False, True))
    workspace = Workspace(find_checkout(find_root(Path.cwd()) or Path.cwd()), settings)
    kept = workspace.folder / "compared"
    try:
        cache.remove_tree(kept)
        recorder, runs = CommandRecorder(workspace), []
        for name, where in _RUNS.items():
            with progress.step(f"running {where}"):
                runs.append(recorder.record(*(big if name == "s390x" else twin), kept / name))
        with progress.if_slow("comparing"):
            report = compare_runs(runs, Tolerance(args.rtol, args.atol))
        if gap := big[0].native_gap:
            progress.warn(gap)
        if not report.ok:
            for text in islice(_described(big[0]).differences(_described(twin[0])), FEW):
                progress.warn(f"the twin is not exact: {text}")
        code = show(report, _page, args)
        if report.ok:
            cache.remove_tree(kept)
        return code
    finally:
        workspace.close()


def _described(container: Container) -> Description:
    image, backend = container.image, container.backend.name
    return Description(image.suite, image.python_version, backend, debian_versions=image.packages)


def _page(report: CommandComparison) -> Page:
    rows = [
        Row((each.name, each.verdict, _detail(each)), _SEVERITY[each.verdict])
        for each in report.outputs
    ]
    table = ReportTable(("output", "result", "detail"), rows, "output", grouped_by=("result",))
    kept = report.runs[0].folder.parent
    return Page(
        tables=[table],
        notes=list(_notes(report)),
        conclusion=[": ".join(report.conclusion)],
        next_steps=[] if report.ok else [f"Each run's output and files are kept in {kept}"],
    )


def _detail(output: OutputResult) -> str:
    if output.differences:
        return output.differences[0]
    if output.not_compared:
        return output.not_compared
    words = [count_text(output.compared, output.unit)]
    if output.largest_error:
        words.append(f"largest error {output.largest_error:.3g}")
    if output.ignored:
        words.append(f"{output.ignored:,} ignored")
    return ", ".join(words)


def _notes(report: CommandComparison) -> Iterator[str]:
    for output in [each for each in report.outputs if each.differences[1:]][:FEW]:
        yield f"{output.name}:"
        yield from (f"  {line}" for line in output.differences[1 : FEW + 1])
    ignored = [
        f"  {each.name}: {text}" for each in report.outputs for text in each.ignored_examples
    ]
    if ignored:
        yield f"ignored, {sum(each.ignored for each in report.outputs):,} in all:"
        yield from ignored[: 2 * FEW]
    if ignored[2 * FEW :]:
        yield "  ... --json lists more"
    if any(each.largest_error for each in report.outputs):
        yield f"floats may differ by {report.tolerance}"
    for run, where in zip(report.runs[:2], _RUNS.values(), strict=False):
        lines = (run.folder / "stderr").read_text("utf-8", "replace").splitlines()
        if run.exit_code and lines:
            yield f"the end of stderr {where}:"
            yield from (f"  {line}" for line in lines[-FEW:])
        if any(line.startswith(("qemu: ", "qemu-s390x")) for line in lines):
            yield "Lines that start with 'qemu' come from the emulator, and not from the command."
