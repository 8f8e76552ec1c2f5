"""`endian inspect`: a file's tensors, with types, shapes and digests, and its metadata."""

import argparse
from math import isfinite, prod
from pathlib import Path
from typing import Any

from endian.cli._options import MODEL_HELP, add_json, add_limits, limits_from
from endian.cli._report import count_text, print_json, print_line, print_table, shape_text
from endian.core.errors import EXIT_CLEAN, EndianError, MalformedError
from endian.models.digests import stored_digest
from endian.serialization import StoredTensor, open_model
from endian.serialization.stored import storage

_ITEMS_SHOWN = 4
_LONGEST_VALUE = 70


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    with open_model(args.file, limits=limits_from(args)) as model:
        tensors = [_describe(tensor) for tensor in model.values()]
        found, order, metadata = model.format, model.byteorder, model.metadata
    if args.json:
        about = {"format": found.value, "byteorder": order, "metadata": _finite(metadata)}
        print_json({"file": str(args.file), **about, "tensors": tensors})
    else:
        print_table(
            ("name", "type", "shape", "storage", "sha256"),
            (
                (t["name"], t["type"], shape_text(t["shape"]), t["storage"], _short(t["sha256"]))
                for t in tensors
            ),
        )
        if metadata:
            print()
            print_table(("key", "value"), ((k, _brief(v)) for k, v in metadata.items()))
            print()
        values = count_text(sum(prod(tensor["shape"]) for tensor in tensors), "value")
        line = f"{args.file}: {found.noun} with {count_text(len(tensors), 'tensor')}, {values}"
        print_line(f"{line}, {order}-endian" if found.record.write_reordered else line)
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


def _short(digest: str | None) -> str:
    return "unreadable" if digest is None else digest[:16]
