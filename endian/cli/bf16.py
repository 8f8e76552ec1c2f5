"""`endian bf16`: audit bfloat16 support, lower a model, or list the operators."""

import argparse
from pathlib import Path

import onnx

from endian.cli import _bf16_report
from endian.cli._options import add_json, add_limits, add_listing, limits_from, listing_from
from endian.cli._report import print_json, print_line, print_table, warn
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING
from endian.models import audit
from endian.models.bf16 import lower
from endian.models.bf16.operator_table import Operator, operator_table
from endian.progress import showing_progress
from endian.serialization.model_files import load_model
from endian.serialization.onnx.opsets import newest_opset


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, summary: str, *, reads_model: bool = True) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=name)
        add_json(subparser)
        if reads_model:
            subparser.add_argument(
                "model", type=Path, metavar="MODEL", help="an .onnx or .ort file"
            )
            add_limits(subparser)
        return subparser

    auditing = action("audit", "is bfloat16 allowed at each node, and if not, what would fix it?")
    add_listing(auditing, "node")
    auditing.add_argument("--target", choices=audit.TARGETS, default="onnx", help="(default onnx)")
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
        "--to", choices=lower.TARGETS, default="float32", help="(default float32, which is exact)"
    )
    lowering.add_argument(
        "--no-rounding",
        action="store_true",
        help="keep intermediate results in float32: faster, but not what bfloat16 would give",
    )
    listing = action("ops", "list which operators take bfloat16", reads_model=False)
    listing.add_argument("--opset", type=int, metavar="N", help="(default: the newest installed)")


def run(args: argparse.Namespace) -> int:
    return {"audit": _audit, "lower": _lower, "ops": _ops}[args.action](args)


def _lower(args: argparse.Namespace) -> int:
    limits = limits_from(args)
    lowering = lower.lowering_to(args.to, round_results=not args.no_rounding)
    with showing_progress(f"lowering {args.model}"):
        model = load_model(args.model, limits=limits)
        lowered, paths = lower.save_lowered(
            model, args.output, lowering, source=args.model, limits=limits
        )
    if args.json:
        print_json({"lowered": lowered, "to": args.to, "files": list(map(str, paths))})
    else:
        done = f"Lowered to {args.to}" if lowered else "No bfloat16, so nothing changed"
        print_line(f"{done}: wrote {' and '.join(map(str, paths))}")
    return EXIT_CLEAN


def _audit(args: argparse.Namespace) -> int:
    listing = listing_from(args)
    with showing_progress(f"auditing {args.model}"):
        result = audit.audit_bf16(
            args.model, target=args.target, providers=args.provider, limits=limits_from(args)
        )
    if args.target == "onnx" and (result.opset or 0) > newest_opset():
        warn(
            f"the model is at opset {result.opset}, but onnx {onnx.__version__} ends at "
            f"{newest_opset()}: what came later is not known"
        )
    if args.json:
        _bf16_report.as_json(result)
    else:
        _bf16_report.as_text(result, args.model, listing)
    return EXIT_CLEAN if result.is_clean else EXIT_FINDING


def _ops(args: argparse.Namespace) -> int:
    opset = newest_opset() if args.opset is None else args.opset
    table = operator_table(opset)

    def is_added(operator: Operator) -> bool:
        return operator.since == opset

    if args.json:
        operators = [
            each._asdict() | {"bfloat16": bool(each.parameters), "added": is_added(each)}
            for each in table
        ]
        print_json({"opset": opset, "operators": operators})
        return EXIT_CLEAN
    print_table(
        ["OPERATOR", "BFLOAT16", "FROM OPSET", "INPUTS AND OUTPUTS"],
        (
            [
                each.name,
                "added" if is_added(each) else "yes" if each.parameters else "no",
                each.since or "-",
                ", ".join(each.parameters),
            ]
            for each in table
        ),
    )
    taking = sum(bool(each.parameters) for each in table)
    print(
        f"\nAt opset {opset}, {taking} of {len(table)} operators take bfloat16; "
        f"it added {sum(map(is_added, table))}."
    )
    return EXIT_CLEAN
