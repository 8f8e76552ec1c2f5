"""`endian convert`: between `.onnx` and `.ort`, or from one byte order to the other."""

import argparse
from pathlib import Path

from endian.cli._options import add_force, add_json, add_limits, limits_from
from endian.cli._report import Page, count_text, hazard_lines, show
from endian.models.conversion import Conversion, convert
from endian.progress import showing_progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="an .onnx, .ort or GGUF model")
    parser.add_argument("output", type=Path, help="the file to write")
    parser.add_argument(
        "--byteorder",
        choices=("big", "little"),
        help="write a GGUF model for hosts of this byte order; s390x is big",
    )
    parser.add_argument(
        "--to", choices=("onnx", "ort"), help="the format (default: the output's suffix)"
    )
    parser.add_argument(
        "--densify",
        action="store_true",
        help="make sparse tensors dense, since onnxruntime 1.23 misreads them on s390x",
    )
    parser.add_argument(
        "--external-data",
        action=argparse.BooleanOptionalAction,
        help="put an .onnx model's weights in OUTPUT.data (default: if the input's are external, "
        "or too large for one file)",
    )
    parser.add_argument(
        "--no-casts",
        action="store_true",
        help="leave an .ort model's float16 operators as they are, for a provider that has their "
        "kernels; the CPU's does not",
    )
    add_force(parser)
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    with showing_progress(f"converting {args.input}"):
        result = convert(
            args.input,
            args.output,
            to=args.to,
            byteorder=args.byteorder,
            densify=args.densify,
            external_data=args.external_data,
            casts=not args.no_casts,
            force=args.force,
            limits=limits_from(args),
        )
    return show(result, conversion_page, args)


def conversion_page(result: Conversion) -> Page:
    wrote = [f"wrote {path} ({count_text(path.stat().st_size, 'byte')})" for path in result.written]
    refusal = "Nothing was written, since it may be wrong on s390x. --force writes it anyway."
    warnings = hazard_lines([*result.faults, *result.hazards])
    return Page(notes=[*warnings, *result.notes], conclusion=wrote or [refusal])
