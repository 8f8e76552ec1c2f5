"""`endian bf16`: audit bfloat16 support, lower a model, or list the operators."""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx

from endian.cli._options import add_force, add_json, add_limits, add_listing, limits_from
from endian.cli._report import (
    Page,
    ReportTable,
    Row,
    count_text,
    next_command,
    print_json,
    print_table,
    show,
    tensor_row,
    warn,
)
from endian.cli.convert import conversion_page
from endian.core.errors import EXIT_CLEAN
from endian.models import audit
from endian.models.bf16 import lower
from endian.models.bf16.audit_report import LOWER, Audit, Problem
from endian.models.bf16.schemas import operator_table
from endian.models.conversion import LoweredModel, lower_bf16_file
from endian.progress import showing_progress
from endian.serialization.onnx.opsets import newest_opset

_SEVERITY = {True: 0, None: 1, False: 2}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, summary: str, *, reads_model: bool = True) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=name)
        if reads_model:
            subparser.add_argument(
                "model", type=Path, metavar="MODEL", help="an .onnx or .ort file"
            )
            add_limits(subparser)
        return subparser

    auditing = action("audit", "is bfloat16 allowed at each node, and if not, what would fix it?")
    add_listing(auditing, "node")
    auditing.add_argument(
        "--target",
        choices=audit.TARGETS,
        help="what must accept the model (default: onnx's schemas, and then onnxruntime)",
    )
    auditing.add_argument(
        "--provider",
        action="append",
        default=[],
        metavar="NAME",
        help="an execution provider for the target onnxruntime; may be repeated (default: the CPU)",
    )
    lowering = action("lower", "rewrite a model's inside so that it runs without bfloat16 kernels")
    lowering.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="an .onnx or .ort file"
    )
    lowering.add_argument(
        "--to",
        choices=lower.TARGETS,
        default="float32",
        help="the type to compute in (default float32, which is exact)",
    )
    lowering.add_argument(
        "--no-rounding",
        action="store_true",
        help="keep intermediate results in float32: faster, but not what bfloat16 would give",
    )
    add_force(lowering)
    add_json(lowering)
    listing = action("ops", "list which operators take bfloat16", reads_model=False)
    listing.add_argument(
        "--opset", type=int, metavar="N", help="the ONNX opset (default: the newest installed)"
    )
    add_json(listing)


def run(args: argparse.Namespace) -> int:
    return {"audit": _audit, "lower": _lower, "ops": _ops}[args.action](args)


def _lower(args: argparse.Namespace) -> int:
    with showing_progress(f"lowering {args.model}"):
        result = lower_bf16_file(
            args.model,
            args.output,
            to=args.to,
            round_results=not args.no_rounding,
            force=args.force,
            limits=limits_from(args),
        )
    return show(result, _lowered_page, args)


def _lowered_page(result: LoweredModel) -> Page:
    page = conversion_page(result)
    if not result.ok:
        return page
    done = f"Lowered to {result.to}" if result.lowered else "No bfloat16, so nothing was lowered"
    return Page(
        notes=page.notes, conclusion=[f"{done}: wrote {' and '.join(map(str, result.written))}"]
    )


def _audit(args: argparse.Namespace) -> int:
    with showing_progress(f"auditing {args.model}"):
        result = audit.audit_bf16(
            args.model, target=args.target, providers=args.provider, limits=limits_from(args)
        )
    if result.target == "onnx" and (result.opset or 0) > newest_opset():
        warn(
            f"the model is at opset {result.opset}, but onnx {onnx.__version__} ends at "
            f"{newest_opset()}: what came later is not known"
        )
    return show(result, partial(_audit_page, args.model), args)


def _audit_page(path: Path, result: Audit) -> Page:
    def why(problem: Problem) -> str:
        inside = " > ".join(problem.path)
        return f"{problem.reason} (in {inside})" if len(problem.path) > 1 else problem.reason

    nodes = []
    for node in result.nodes:
        fixes = dict.fromkeys(problem.fix for problem in node.problems if problem.fix)
        texts = "; ".join(map(why, node.problems)), "; ".join(fixes)
        severity = _SEVERITY[node.allowed]
        nodes.append(Row((node.name, node.op_type, result.verdict(node), *texts), severity))
    weights = [
        tensor_row(each, each.overflow, each.flushed, severity=1)._replace(size=each.overflow)
        for each in result.weights
    ]
    header = ("node", "operator", "verdict", "why", "fix")
    tables = [
        ReportTable(header, nodes, "node", grouped_by=("operator", "verdict", "why", "fix")),
        ReportTable(("weight", "type", "shape", "overflow", "flush to zero"), weights, "weight"),
    ]
    lowering: list[object] = ["bf16", "lower", path, "-o", path.with_stem(f"{path.stem}.lowered")]
    if result.target.startswith("nnpa"):  # The Casts that round would run on the CPU.
        lowering.append("--no-rounding")
    can_lower = result.load_error or any(LOWER in p.fix for n in result.nodes for p in n.problems)
    next_steps = [next_command("To lower it", *lowering)] if can_lower else []
    return Page(tables=tables, conclusion=list(_conclusion(result)), next_steps=next_steps)


def _conclusion(result: Audit) -> Iterator[str]:
    best_first = sorted(result.nodes, key=lambda node: [True, False, None].index(node.allowed))
    counts = Counter(map(result.verdict, best_first))
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    nodes = count_text(len(result.nodes), "node")
    if result.target.startswith("nnpa"):
        weights = count_text(len(result.weights), "weight")
        yield f"{nodes}: {tally or 'none'}. {weights} out of DLFLOAT16's range."
    elif not result.nodes:
        yield "No node touches bfloat16."
    else:
        fix = f" Opset {result.lowest_opset} would do." if result.lowest_opset else ""
        yield f"{nodes} with bfloat16: {tally}.{fix}"
    if result.load_error:
        yield f"But the installed onnxruntime cannot load the model: {result.load_error}"


def _ops(args: argparse.Namespace) -> int:
    opset = newest_opset() if args.opset is None else args.opset
    table = operator_table(opset)
    added = {each.name for each in table if each.since == opset}
    if args.json:
        operators = [
            each._asdict() | {"bfloat16": bool(each.parameters), "added": each.name in added}
            for each in table
        ]
        print_json({"opset": opset, "operators": operators})
        return EXIT_CLEAN
    rows = []
    for each in table:
        support = "yes" if each.parameters else "no"
        if each.name in added:
            support = "added"
        rows.append([each.name, support, each.since or "-", ", ".join(each.parameters)])
    print_table(["OPERATOR", "BFLOAT16", "FROM OPSET", "INPUTS AND OUTPUTS"], rows)
    taking = sum(bool(each.parameters) for each in table)
    print(
        f"\nAt opset {opset}, {taking} of {len(table)} operators take bfloat16; "
        f"it added {len(added)}."
    )
    return EXIT_CLEAN
