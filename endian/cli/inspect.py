"""`endian inspect`: a file's tensors, with types, shapes and digests."""

import argparse
from math import prod
from pathlib import Path
from typing import Any

from endian.cli._options import add_json, add_limits, limits_from
from endian.cli._report import count_text, print_json, print_line, print_table, shape_text
from endian.core.errors import EXIT_CLEAN, EndianError, MalformedError
from endian.models.digests import stored_digest
from endian.serialization import StoredTensor, open_model
from endian.serialization.stored import storage


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="an .onnx, .ort, checkpoint or tensor .pb file")
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    with open_model(args.file, limits=limits_from(args)) as model:
        tensors = [_describe(tensor) for tensor in model.values()]
        kind = model.format.value
    if args.json:
        print_json({"file": str(args.file), "format": kind, "tensors": tensors})
    else:
        print_table(
            ("name", "type", "shape", "storage", "sha256"),
            (
                (t["name"], t["type"], shape_text(t["shape"]), t["storage"], _short(t["sha256"]))
                for t in tensors
            ),
        )
        values = count_text(sum(prod(tensor["shape"]) for tensor in tensors), "value")
        print_line(f"{args.file}: an {kind} with {count_text(len(tensors), 'tensor')}, {values}")
    if errors := [tensor["error"] for tensor in tensors if "error" in tensor]:
        others = f" (and {len(errors) - 1:,} more)" if errors[1:] else ""
        raise MalformedError(errors[0] + others)
    return EXIT_CLEAN


def _describe(tensor: StoredTensor) -> dict[str, Any]:
    entry = storage(tensor)
    described: dict[str, Any] = {
        "name": tensor.name,
        "type": tensor.type.name,
        "shape": list(tensor.shape),
        "storage": "sparse" if entry.is_sparse else entry.values.form,
    }
    try:
        return described | {"sha256": stored_digest(tensor)}
    except EndianError as error:  # The other tensors are still worth listing.
        return described | {"sha256": None, "error": str(error)}


def _short(digest: str | None) -> str:
    return "unreadable" if digest is None else digest[:16]
