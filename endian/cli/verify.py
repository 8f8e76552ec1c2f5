"""`endian verify`: does a model read and run the same on both byte orders?"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from endian.cli import _images
from endian.cli._options import MODEL_HELP, add_like, add_limits, add_listing, limits_from
from endian.cli._report import (
    FEW,
    Page,
    ReportTable,
    Row,
    count_text,
    hazard_lines,
    next_command,
    repair_command,
    show,
    tensor_row,
)
from endian.cli._runs import add_running, output_lines, running_from
from endian.core.errors import EXIT_BAD_INPUT
from endian.models.verification.run_report import RunReport
from endian.models.verification.sides import Engine
from endian.models.verification.verify import ModelResult, TensorResult, Verification, verify
from endian.progress import showing_progress

_CAUSES = {
    "s390x only": "s390x only: the same package versions on this CPU do not behave like that",
    "package versions": "package versions, not byte order: on this CPU they behave like that too",
    "rounding": "rounding, not byte order: with equal inputs, no node differs by more than that",
    "expected outputs": "not byte order: this host does not give the expected outputs either",
}
_MOST_FILES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        metavar="MODEL",
        help=f"{MODEL_HELP} (default: a sample of every type)",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="list only tensors that fail")
    add_like(parser)
    add_listing(parser)
    _images.add_source(parser)
    _images.add_backend(parser)
    add_running(parser, "also run it, here and on s390x").add_argument(
        "--engine",
        choices=get_args(Engine),
        help="the bare runtime (the default), or endian's Session, which also runs bfloat16",
    )
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    running = running_from(args, "rtol", "atol")
    with showing_progress("verifying") as progress:
        result = verify(
            args.models or None,
            like=args.like,
            **running,
            image=args.image,
            mirror=args.mirror,
            backend=args.backend,
            limits=limits_from(args),
            progress=progress,
        )
    code = show(result, partial(page, is_whole=args.all), args)
    return EXIT_BAD_INPUT if any(model.unreadable for model in result.models) else code


def page(result: Verification, *, is_whole: bool = False) -> Page:
    hosts = []
    for order, host in ("little", result.little), ("big", result.big):
        where = "{machine}, Python {python}, NumPy {numpy}".format(**host) if host else None
        hosts.append(f"{order}-endian: {where or 'the stored bytes, as this host is big-endian'}")
    models, is_many = result.models, len(result.models) > 1
    rows = [_row(each, f"{m.path}::" if is_many else "") for m in models for each in m.tensors]
    shown = models
    if len(models) > _MOST_FILES and not is_whole:
        shown = sorted(models, key=lambda model: model.passed)[:FEW]
    notes = [line for model in shown for line in _notes(model, None if is_whole else FEW)]
    conclusion = [_verdict(model) for model in shown]
    if is_many:
        passed, tensors = sum(model.passed for model in models), count_text(len(rows), "tensor")
        conclusion.append(f"{passed:,} of {len(models):,} files pass, with {tensors} in all")
    left = result.little["machine"] if result.little else "stored"
    header = ("name", "type", "shape", left, result.big["machine"], "values", "check")
    table = ReportTable(header, rows, grouped_by=("type", "values", "check"))
    return Page(intro=hosts, tables=[table], notes=notes, conclusion=conclusion)


def _row(tensor: TensorResult, prefix: str) -> Row:
    finding = replace(tensor.finding, name=prefix + tensor.finding.name)
    digests = tensor.little[:12], (tensor.big or "unreadable")[:12]
    if not tensor.same:
        return tensor_row(finding, *digests, "DIFFERENT", finding.verdict, severity=2)
    is_damaged = finding.verdict == "damaged"
    return tensor_row(finding, *digests, "same", finding.verdict, severity=is_damaged)


def _notes(model: ModelResult, most: int | None) -> Iterator[str]:
    yield from hazard_lines(model.report.hazards)
    for finding in model.report.damaged[:most]:
        yield f"damaged: {finding.name!r}: {finding.evidence}"
    if model.report.damaged:
        yield repair_command(model.path)
    for path, report in model.runs.items():
        yield from _run_lines(report, "run" if path == model.path else f"run of {path}", most)
        if report.status == "not run" and report.engine != "session" and report.has_bf16:
            yield next_command(
                "To run its bfloat16", "verify", path, "--run", "--engine", "session"
            )


def _run_lines(report: RunReport, title: str, most: int | None) -> Iterator[str]:
    if versions := [f"{version} {side}" for side, version in report.runtimes.items()]:
        engine = "Session on onnxruntime" if report.engine == "session" else "onnxruntime"
        yield f"{title}: {engine} {', '.join(versions)}; inputs from {report.inputs}"
        yield f"  integers compare exactly, and floats within {report.tolerance}"
    if report.reason:
        yield f"{report.status}: {report.reason}"
    yield from output_lines(report, most)
    for name, text in list(report.unexpected.items())[:most]:
        yield f"  output {name!r}, against the expected one: {text}"
    if report.first_node:
        yield f"  first to differ: {report.first_node}"
    if report.detail:
        yield f"  {'with equal inputs, ' if report.first_node else ''}{report.detail}"
    if report.cause:
        yield f"  cause: {_CAUSES[report.cause]}"
    for cure, works in report.cures.items():
        yield f"  {cure} {'cures it' if works else 'does not cure it'}"


def _verdict(model: ModelResult) -> str:
    if model.unreadable:
        return f"UNREADABLE: {model.unreadable}"
    if not model.passed:
        return f"{model.outcome}: {model.path}: {'; '.join(model.faults or model.doubts)}"
    line = f"PASS: {model.path}: {count_text(len(model.tensors), 'tensor')} read the same"
    if not (report := model.run):
        return f"{line} on both byte orders"
    line += f" on both byte orders, and {count_text(report.outputs, 'output')} computed"
    if report.cause == "rounding":
        return f"{line} alike but for rounding"
    if report.expected == report.outputs:
        return f"{line} as expected"
    return f"{line} alike, {report.expected:,} as expected" if report.expected else f"{line} alike"
