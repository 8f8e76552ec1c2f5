"""`endian convert`: between `.onnx` and `.ort`, or from one byte order to the other."""

import argparse
from pathlib import Path

from endian.cli._options import add_limits, limits_from
from endian.cli._report import count_text, print_line, warn
from endian.core.errors import EXIT_CLEAN, MalformedError, located
from endian.core.limits import Limits
from endian.models.damage import check
from endian.progress import showing_progress
from endian.serialization.formats import Format, detect, map_source
from endian.serialization.reader import open_model, write_reordered

_FORMATS = {"onnx": Format.ONNX, "ort": Format.ORT}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="an .onnx, .ort or GGUF model")
    parser.add_argument("output", type=Path, help="the file to write")
    parser.add_argument(
        "--byteorder",
        choices=("big", "little"),
        help="write a GGUF model for hosts of this byte order; s390x is big",
    )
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
    parser.add_argument(
        "--no-casts",
        action="store_true",
        help="leave an .ort model's float16 operators as they are, for a provider that has their "
        "kernels; the CPU's does not",
    )
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    convert = _change_order if args.byteorder else _change_format
    for path in convert(args, limits_from(args)):
        print_line(f"wrote {path} ({count_text(path.stat().st_size, 'byte')})")
    return EXIT_CLEAN


def _change_order(args: argparse.Namespace, limits: Limits) -> list[Path]:
    if args.to or args.densify or args.no_casts or args.external_data is not None:
        raise MalformedError(
            "--byteorder keeps the format, and cannot go with the options for ONNX"
        )
    with showing_progress(f"converting {args.input}"):
        with open_model(args.input, limits=limits) as model:
            written, was = write_reordered(model, args.byteorder, args.output), model.byteorder
        report = check(written[0], limits=limits)
    if was == args.byteorder:
        warn(f"{args.input} is {was}-endian already")
    if report.damaged:  # Converting trusts the header, so a mixed file stays mixed.
        warn(
            f"{args.input} seems to hold {count_text(len(report.damaged), 'tensor')} in another "
            "order than its header says, and so does the copy: see `endian check`, and mend it "
            "with `endian repair`"
        )
    for hazard in report.hazards:
        warn(f"{hazard.text} ({count_text(len(hazard.tensors), 'tensor')}): {hazard.way_round}")
    return written


def _change_format(args: argparse.Namespace, limits: Limits) -> list[Path]:
    # Importing onnx takes longer than changing a small model's byte order.
    from endian.serialization.model_files import load_model, save_model, source_files
    from endian.serialization.onnx.densify import densify
    from endian.serialization.ort.float16_casts import cast_around_float16

    file = map_source(args.input)
    with located(str(args.input)):
        if (found := detect(file)).record.write_reordered:
            raise MalformedError(f"{found.noun} is converted with --byteorder big or little")
    to = _FORMATS.get(args.to or args.output.suffix.lower().removeprefix("."))
    model = load_model(file, limits=limits)
    if to is None:
        raise MalformedError(f"{args.output} ends in neither .onnx nor .ort: choose with --to")
    inputs = source_files(model, args.input, limits)
    with located(str(args.input)):
        made_dense = densify(model, args.input, limits=limits) if args.densify else 0
        needs_casts = to is Format.ORT and not args.no_casts
        cast = cast_around_float16(model, limits) if needs_casts else 0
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
    if cast:
        print_line(f"put Casts around {count_text(cast, 'float16 node')}, so that the CPU runs it")
    return written
