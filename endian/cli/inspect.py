"""`endian inspect`: a file's tensors, with types, shapes and digests, and its metadata."""

import argparse
from collections import Counter
from math import isfinite, prod
from pathlib import Path
from typing import Any

from endian.cli._options import (
    MODEL_HELP,
    add_json,
    add_limits,
    add_listing,
    limits_from,
    listing_from,
)
from endian.cli._report import (
    RowChoice,
    count_text,
    print_first,
    print_groups,
    print_how_to_list,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.core.errors import EXIT_CLEAN, EndianError, MalformedError
from endian.models.digests import stored_digest
from endian.progress import counted, showing_progress
from endian.serialization import StoredTensor, open_model
from endian.serialization.stored import storage

_HEADER = ("name", "type", "shape", "storage", "sha256")
_ITEMS_SHOWN = 4
_LONGEST_VALUE = 70


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    add_listing(parser)
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    listing = listing_from(args)
    with (
        showing_progress(f"opening {args.file}") as progress,
        open_model(args.file, limits=limits_from(args)) as model,
    ):
        stored = counted(model.values(), "reading tensor", progress)
        tensors = [_describe(tensor) for tensor in stored]
        found, order, metadata = model.format, model.byteorder, model.metadata
    if args.json:
        about = {"format": found.value, "byteorder": order, "metadata": _finite(metadata)}
        print_json({"file": str(args.file), **about, "tensors": tensors})
    else:
        values = count_text(sum(map(_size, tensors)), "value")
        line = f"{args.file}: {found.noun} with {count_text(len(tensors), 'tensor')}, {values}"
        conclusion = f"{line}, {order}-endian" if found.record.write_reordered else line
        if listing.is_too_long([*tensors, *metadata]):
            _print_summary(conclusion, tensors, metadata)
        else:
            _print_whole(conclusion, tensors, metadata, listing)
    if errors := [tensor["error"] for tensor in tensors if "error" in tensor]:
        others = f" (and {len(errors) - 1:,} more)" if errors[1:] else ""
        raise MalformedError(errors[0] + others)
    return EXIT_CLEAN


def _print_whole(
    conclusion: str, tensors: list[dict[str, Any]], metadata: dict[str, Any], listing: RowChoice
) -> None:
    names = [*(tensor["name"] for tensor in tensors), *metadata]
    chosen = set(listing.chosen(names, str))
    if rows := [_row(tensor) for tensor in tensors if tensor["name"] in chosen]:
        print_table(_HEADER, rows)
    if pairs := [(key, _brief(value)) for key, value in metadata.items() if key in chosen]:
        print()
        print_table(("key", "value"), pairs)
        print()
    print_line(conclusion)


def _print_summary(
    conclusion: str, tensors: list[dict[str, Any]], metadata: dict[str, Any]
) -> None:
    print_line(conclusion)
    if tensors:
        types = Counter(tensor["type"] for tensor in tensors).most_common()
        print(f"by type: {', '.join(f'{count:,} {name}' for name, count in types)}\n")
        rows = [_row(tensor)[:-1] for tensor in tensors]
        weights = Counter[tuple[str, ...]]()
        for row, tensor in zip(rows, tensors, strict=True):
            weights[row[1:]] += _size(tensor)
        print_groups(_HEADER[1:-1], sorted(rows, key=lambda row: -weights[row[1:]]), "tensor")
    if unreadable := [_row(tensor) for tensor in tensors if "error" in tensor]:
        print()
        print_first(_HEADER, unreadable)
    if metadata:
        print()
        print_first(("key", "value"), [(key, _brief(value)) for key, value in metadata.items()])
    print()
    print_how_to_list("tensor and key" if metadata else "tensor")


def _row(tensor: dict[str, Any]) -> tuple[str, ...]:
    shape, digest = shape_text(tensor["shape"]), (tensor["sha256"] or "unreadable")[:16]
    return tensor["name"], tensor["type"], shape, tensor["storage"], digest


def _size(tensor: dict[str, Any]) -> int:
    size: int = prod(tensor["shape"])
    return size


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


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, so those become text."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def _brief(value: Any) -> str:
    """A vocabulary or a chat template would fill many screens. --json has them whole."""
    if isinstance(value, list):
        items = [_brief(each) for each in value[:_ITEMS_SHOWN]]
        rest = [f"... {len(value):,} in all"] if len(value) > _ITEMS_SHOWN else []
        return f"[{', '.join(items + rest)}]"
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}... {len(text):,} characters in all"
    return text
