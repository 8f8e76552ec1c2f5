"""What `endian verify` prints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from endian.cli._report import (
    FEW,
    SCREENFUL,
    RowChoice,
    count_text,
    print_fault,
    print_first,
    print_groups,
    print_how_to_list,
    print_how_to_mend,
    print_json,
    print_line,
    print_next,
    print_table,
    shape_text,
)
from endian.models.verification.running import RunReport
from endian.models.verification.verifying import ModelResult, TensorResult, Verification

_CAUSES = {
    "s390x only": "s390x only: the same package versions on this CPU do not behave like that",
    "package versions": "package versions, not byte order: on this CPU they behave like that too",
    "rounding": "rounding, not byte order: with equal inputs, no node differs by more than that",
    "expected outputs": "not byte order: this host does not give the expected outputs either",
}
_FAILURES: dict[str | None, str] = {
    "expected outputs": "it does not give the expected outputs",
    "rounding": "rounding takes its outputs beyond the tolerance that was set",
}


def as_json(result: Verification) -> None:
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
            "passed": result.passed,
            "little": result.little,
            "big": result.big,
            "tolerance": next((m.run.tolerance for m in result.models if m.run), None),
            "models": models,
            "tensors": tensors,
        }
    )


def as_text(result: Verification, listing: RowChoice, *, quiet: bool) -> None:
    tensors = [t for model in result.models for t in model.tensors if not quiet or _fails(t)]
    if listing.is_too_long(tensors):
        _print_summary(result)
        return
    _print_hosts(result)
    chosen = set(map(id, listing.chosen(tensors, lambda tensor: tensor.finding.name)))
    for model in result.models:
        if shown := [tensor for tensor in model.tensors if id(tensor) in chosen]:
            print()
            print_table(_header(result), map(_row, shown))
            print()
        _print_findings(model, shown, None if listing.everything else 2 * FEW)
        print_line(_verdict(model))
    if len(result.models) > 1:
        print_line(_tally(result))


def _print_summary(result: Verification) -> None:
    (first, *others) = models = sorted(result.models, key=lambda model: model.passed)
    print_line(_tally(result) if others else _verdict(first))
    _print_hosts(result)
    print()
    tensors = [tensor for model in models for tensor in model.tensors]
    tensors.sort(key=lambda tensor: (tensor.same, not _fails(tensor)))
    rows = [_row(tensor) for tensor in tensors]
    print_groups(("type", "values", "check"), ((*row[:2], *row[-2:]) for row in rows), "tensor")
    if failing := [row for row, tensor in zip(rows, tensors, strict=True) if _fails(tensor)]:
        print()
        print_first(_header(result), failing)
    print()
    shown = models if len(models) <= SCREENFUL // 2 else models[:FEW]
    for model in shown:
        _print_findings(model, [t for t in model.tensors if _fails(t)][:1], FEW)
        if others:
            print_line(_verdict(model))
    if rest := models[len(shown) :]:
        failures = sum(not model.passed for model in rest)
        print(f"... and {count_text(len(rest), 'more file')}, of which {failures:,} fail")
    print_how_to_list()


def _print_hosts(result: Verification) -> None:
    for order, host in ("little", result.little), ("big", result.big):
        where = "{machine}, Python {python}, NumPy {numpy}".format(**host) if host else None
        print_line(f"{order}-endian: {where or 'the stored bytes, as this host is big-endian'}")


def _print_findings(
    model: ModelResult, tensors: Sequence[TensorResult], most_outputs: int | None
) -> None:
    for hazard in model.report.hazards:
        print_fault(
            f"warning: {hazard.text} ({count_text(len(hazard.tensors), 'tensor')})",
            hazard.way_round,
        )
    for finding in (tensor.finding for tensor in tensors):
        if finding.verdict == "damaged":
            print_line(f"damaged: {finding.name!r}: {finding.evidence}")
    if model.report.damaged:
        print_how_to_mend(model.path)
    if not (run := model.run):
        return
    for line in _run_lines(run, most_outputs):
        print_line(line)
    if run.status == "not run" and run.engine != "session" and run.has_bf16:
        print_next("To run its bfloat16", "verify", model.path, "--run", "--engine", "session")


def _fails(tensor: TensorResult) -> bool:
    return not tensor.same or tensor.finding.verdict == "damaged"


def _header(result: Verification) -> tuple[str, ...]:
    left = result.little["machine"] if result.little else "stored"
    return "name", "type", "shape", left, result.big["machine"], "values", "check"


def _row(tensor: TensorResult) -> tuple[object, ...]:
    finding = tensor.finding
    digests = tensor.little[:12], (tensor.big or "unreadable")[:12]
    same = "same" if tensor.same else "DIFFERENT"
    return finding.name, finding.type, shape_text(finding.shape), *digests, same, finding.verdict


def _run_lines(run: RunReport, most_outputs: int | None) -> Iterator[str]:
    def outputs(found: Mapping[str, str], against: str) -> Iterator[str]:
        shown = list(found.items())[:most_outputs]
        for name, text in shown:
            yield f"  output {name!r} on s390x{against}: {text}"
        if rest := len(found) - len(shown):
            yield f"  ... and {count_text(rest, 'more output')}"

    if versions := [f"{version} {side}" for side, version in run.runtimes.items() if version]:
        engine = "Session on onnxruntime" if run.engine == "session" else "onnxruntime"
        yield f"run: {engine} {', '.join(versions)}; inputs from {run.inputs}"
        yield f"  integers compare exactly, and floats within {run.tolerance}"
    if run.reason:
        yield f"{run.status}: {run.reason}"
    yield from outputs(run.differences, "")
    yield from outputs(run.unexpected, ", against the expected one")
    if run.first_node:
        yield f"  first to differ: {run.first_node}"
    if run.detail:
        yield f"  {'with equal inputs, ' if run.first_node else ''}{run.detail}"
    if run.cause:
        yield f"  cause: {_CAUSES[run.cause]}"
    for cure, works in run.cures.items():
        yield f"  {cure} {'cures it' if works else 'does not cure it'}"


def _tally(result: Verification) -> str:
    passed = sum(model.passed for model in result.models)
    tensors = count_text(sum(len(model.tensors) for model in result.models), "tensor")
    return f"{passed:,} of {len(result.models):,} files pass, with {tensors} in all"


def _verdict(model: ModelResult) -> str:
    if model.unreadable:
        return f"UNREADABLE: {model.unreadable}"
    count = count_text(len(model.tensors), "tensor")
    if model.passed:
        ran = f", and {_computed(model.run)}" if model.run else ""
        return f"PASS: {model.path}: {count} read the same on both byte orders{ran}"
    faults = []
    if model.guest_error:
        faults.append(f"s390x cannot read it: {model.guest_error}")
    elif different := sum(not tensor.same for tensor in model.tensors):
        faults.append(f"{different:,} of {count} read differently on s390x")
    if damaged := len(model.report.damaged):
        faults.append(f"byte-order damage in {damaged:,} of {count} (see endian repair)")
    if model.run and model.run.status == "failed":
        faults.append(_FAILURES.get(model.run.cause, "it does not run the same on s390x"))
    if not faults:
        return f"NOT RUN: {model.path}: {count} read the same, but no outputs were compared"
    return f"FAIL: {model.path}: {'; '.join(faults)}"


def _computed(run: RunReport) -> str:
    outputs = count_text(run.outputs, "output")
    if run.cause == "rounding":
        return f"{outputs} computed alike but for rounding"
    if run.expected == run.outputs:
        return f"{outputs} computed as expected"
    return f"{outputs} computed alike" + (f", {run.expected:,} as expected" * bool(run.expected))
