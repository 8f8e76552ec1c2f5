"""`endian convert`: between `.onnx` and `.ort`."""

import argparse
from pathlib import Path

from endian.cli._options import add_limits, limits_from
from endian.cli._report import count_text, print_line
from endian.core.errors import EXIT_CLEAN, MalformedError, located
from endian.serialization.formats import Format
from endian.serialization.model_files import load_model, save_model, source_files
from endian.serialization.onnx.densify import densify

_FORMATS = {"onnx": Format.ONNX, "ort": Format.ORT}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="an .onnx or .ort model")
    parser.add_argument("output", type=Path, help="the file to write")
    parser.add_argument("--to", choices=_FORMATS, help="the format (default: the output's suffix)")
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
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    limits = limits_from(args)
    to = _FORMATS.get(args.to or args.output.suffix.lower().removeprefix("."))
    if to is None:
        raise MalformedError(f"{args.output} ends in neither .onnx nor .ort: choose with --to")
    model = load_model(args.input, limits=limits)
    inputs = source_files(model, args.input, limits)
    with located(str(args.input)):
        made_dense = densify(model, args.input, limits=limits) if args.densify else 0
        written = save_model(
            model,
            args.output,
            source=args.input,
            inputs=inputs,
            to=to,
            external=args.external_data,
            limits=limits,
        )
    if args.densify:
        print_line(f"made {count_text(made_dense, 'sparse tensor')} dense")
    for path in written:
        print_line(f"wrote {path} ({count_text(path.stat().st_size, 'byte')})")
    return EXIT_CLEAN
