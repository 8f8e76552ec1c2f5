"""`endian inspect`: a file's tensors, with types, shapes and digests, and its metadata."""

import argparse
from pathlib import Path

from endian.cli._options import MODEL_HELP, add_limits, add_listing, limits_from
from endian.cli._report import Page, ReportTable, Row, brief, count_text, show, tensor_row
from endian.core.errors import MalformedError
from endian.models.inspection import Inspection, inspect
from endian.progress import showing_progress
from endian.serialization.formats import Format


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    add_listing(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    with showing_progress(f"inspecting {args.file}") as progress:
        result = inspect(args.file, limits=limits_from(args), progress=progress)
    code = show(result, _page, args)
    if errors := [tensor.error for tensor in result.tensors if tensor.error]:
        others = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
        raise MalformedError(errors[0] + others)
    return code


def _page(result: Inspection) -> Page:
    rows = []
    for each in result.tensors:
        digest = (each.sha256 or "unreadable")[:16]
        rows.append(tensor_row(each, each.storage, digest, severity=bool(each.error)))
    keys = [Row((key, brief(value))) for key, value in result.metadata.items()]
    values = count_text(sum(row.size for row in rows), "value")
    line = f"{result.file}: {result.format.noun} with {count_text(len(rows), 'tensor')}, {values}"
    if result.format in (Format.GGUF, Format.NPY):
        line += f", {result.byteorder}-endian"
    header = ("name", "type", "shape", "storage", "sha256")
    return Page(
        tables=[
            ReportTable(header, rows, grouped_by=("type", "shape", "storage")),
            ReportTable(("key", "value"), keys, "key"),
        ],
        notes=[f"warning: {path} was not read: {why}" for path, why in result.unread.items()],
        conclusion=[line],
    )
