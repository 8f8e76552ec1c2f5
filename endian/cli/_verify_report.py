"""What `endian verify` prints."""

from collections.abc import Iterator
from dataclasses import asdict

from endian.cli._report import (
    count_text,
    print_fault,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.models.verification.running import RunOptions, RunReport
from endian.models.verification.verifying import ModelResult, TensorResult, Verification

_CAUSES = {
    "s390x only": "s390x only: the same package versions on this CPU do not behave like that",
    "package versions": "package versions, not byte order: on this CPU they behave like that too",
}
_OUTPUTS_SHOWN = 10


def as_json(result: Verification, options: RunOptions | None) -> None:
    tensors = [
        {"file": str(model.path), **tensor.finding.as_json()}
        | {"sha256": tensor.little, "sha256_big": tensor.big, "same": tensor.same}
        for model in result.models
        for tensor in model.tensors
    ]
    models = [
        {
            "file": str(model.path),
            "passed": model.passed,
            "error": model.unreadable or model.guest_error,
            "warnings": [hazard.as_json() for hazard in model.report.hazards],
            "run": asdict(model.run) if model.run else None,
        }
        for model in result.models
    ]
    print_json(
        {
            "passed": all(model.passed for model in result.models),
            "little": result.little,
            "big": result.big,
            "tolerance": str(options.tolerance) if options else None,
            "models": models,
            "tensors": tensors,
        }
    )


def as_text(result: Verification, options: RunOptions | None, *, quiet: bool) -> None:
    for order, host in ("little", result.little), ("big", result.big):
        where = "{machine}, Python {python}, NumPy {numpy}".format(**host) if host else None
        print_line(f"{order}-endian: {where or 'the stored bytes, as this host is big-endian'}")
    left = result.little["machine"] if result.little else "stored"
    header = ("name", "type", "shape", left, result.big["machine"], "values", "check")
    for model in result.models:
        shown = [
            t for t in model.tensors if not (quiet and t.same and t.finding.verdict != "damaged")
        ]
        if shown:
            print()
            print_table(header, map(_row, shown))
            print()
        for hazard in model.report.hazards:
            print_fault(
                f"warning: {hazard.text} ({count_text(len(hazard.tensors), 'tensor')})",
                hazard.way_round,
            )
        for finding in model.report.damaged:
            print_line(f"damaged: {finding.name!r}: {finding.evidence}")
        if model.run and options:
            for line in _run_lines(model.run, options):
                print_line(line)
        print_line(_verdict(model))
    if len(result.models) > 1:
        passed = sum(model.passed for model in result.models)
        tensors = count_text(sum(len(model.tensors) for model in result.models), "tensor")
        print_line(f"{passed:,} of {len(result.models):,} files pass, with {tensors} in all")


def _row(tensor: TensorResult) -> tuple[object, ...]:
    finding = tensor.finding
    digests = tensor.little[:12], (tensor.big or "unreadable")[:12]
    same = "same" if tensor.same else "DIFFERENT"
    return finding.name, finding.type, shape_text(finding.shape), *digests, same, finding.verdict


def _run_lines(run: RunReport, options: RunOptions) -> Iterator[str]:
    if versions := [f"{version} {side}" for side, version in run.runtimes.items() if version]:
        inputs = options.inputs or f"seed {options.seed}"
        yield f"run: onnxruntime {', '.join(versions)}; inputs from {inputs}"
        yield f"  integers compare exactly, and floats within {options.tolerance}"
    if run.reason:
        yield f"{run.status}: {run.reason}"
    for name, text in list(run.differences.items())[:_OUTPUTS_SHOWN]:
        yield f"  output {name!r} on s390x: {text}"
    if run.differences:
        unnamed = "none: it differs only when the runtime may fuse nodes"
        yield f"  first to differ: {run.first_node or unnamed}"
    if run.cause:
        yield f"  cause: {_CAUSES[run.cause]}"
    for cure, works in run.cures.items():
        yield f"  {cure} {'cures it' if works else 'does not cure it'}"


def _verdict(model: ModelResult) -> str:
    if model.unreadable:
        return f"UNREADABLE: {model.unreadable}"
    count = count_text(len(model.tensors), "tensor")
    if model.passed:
        ran = f", and {count_text(model.run.outputs, 'output')} computed alike" if model.run else ""
        return f"PASS: {model.path}: {count} read the same on both byte orders{ran}"
    faults = []
    if model.guest_error:
        faults.append(f"s390x cannot read it: {model.guest_error}")
    elif different := sum(not tensor.same for tensor in model.tensors):
        faults.append(f"{different:,} of {count} read differently on s390x")
    if damaged := len(model.report.damaged):
        faults.append(f"byte-order damage in {damaged:,} of {count} (see endian repair)")
    if model.run and model.run.status == "failed":
        faults.append("it does not run the same on s390x")
    if not faults:
        return f"NOT RUN: {model.path}: {count} read the same, but no outputs were compared"
    return f"FAIL: {model.path}: {'; '.join(faults)}"
