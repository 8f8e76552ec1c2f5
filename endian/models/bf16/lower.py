"""Lower a model, in memory or on the way to a file."""

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, TypeAlias

from onnx import ModelProto

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import ElementType
from endian.models.bf16.rewrite import Lowering, rewrite
from endian.models.bf16.value_types import BFLOAT16
from endian.models.bf16.weights import WeightConverter
from endian.serialization.files.external import ExternalFiles, StrPath, data_path
from endian.serialization.files.output import atomic_outputs
from endian.serialization.formats import Format, format_named
from endian.serialization.model_files import (
    MOST_INLINE,
    DataFile,
    external_tensors,
    inline_external,
    load_model,
    save_model,
    source_files,
)
from endian.serialization.onnx.element_types import mentioned_types
from endian.serialization.onnx.sparse_tensor import densify
from endian.serialization.onnx.tensor import raw_size
from endian.serialization.onnx.traversal import all_tensors

TARGETS = {"float32": ElementType.FLOAT, "float16": ElementType.FLOAT16}

Flushed: TypeAlias = dict[str, int] | None
"""For each weight, how many of its values became zero. None if the model had no bfloat16."""


def lower_bf16(
    model: ModelProto | StrPath,
    *,
    to: Literal["float32", "float16"] = "float32",
    round_results: bool = True,
    base_dir: StrPath | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> ModelProto:
    """Return a copy of `model` that needs no bfloat16 kernel but Cast, with the same inputs and
    outputs.

    With float32, each result is rounded as bfloat16 would round it, unless `round_results` is off.
    float16 is approximate, and refuses weights beyond its range. External data is found through
    `base_dir` or the model's path, and is brought into the result.
    """
    lowering = lowering_to(to, round_results=round_results)
    result, base_dir = own_copy(model, base_dir, limits)
    with in_file(base_dir):
        if BFLOAT16 in mentioned_types(result, limits):
            densify(result, base_dir, limits=limits)  # onnxruntime 1.23 on s390x needs that.
    if flushed := lower_in_place(result, base_dir, lowering, limits):
        warnings.warn(f"float16 flushes values to zero in {list(flushed)}", stacklevel=2)
    if base_dir is not None:
        inline_external(result, base_dir, limits=limits)
    return result


def own_copy(
    model: ModelProto | StrPath, base_dir: StrPath | None, limits: Limits
) -> tuple[ModelProto, StrPath | None]:
    """Return a copy of the model that may be changed, and the base of its external data."""
    if isinstance(model, str | os.PathLike):
        return load_model(model, limits=limits), base_dir or model
    if not isinstance(model, ModelProto):
        raise MalformedError(f"expected a ModelProto or a path, not {type(model).__name__}")
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy, base_dir


def lowering_to(to: str, *, round_results: bool) -> Lowering:
    if to not in TARGETS:
        raise UnsupportedError(f"bfloat16 can be lowered to float32 or float16, not to {to!r}")
    return Lowering(to=TARGETS[to], round_results=round_results)


def lower_in_place(
    model: ModelProto, source: StrPath | None, lowering: Lowering, limits: Limits
) -> Flushed:
    """Lower a model that has no sparse tensors. Converted weights end up inside the model."""
    converter = WeightConverter(lowering.to, ExternalFiles(source), limits, None)
    with in_file(source):
        is_mentioned = BFLOAT16 in mentioned_types(model, limits)
        return rewrite(model, lowering, converter, limits) if is_mentioned else None


def save_lowered(
    model: ModelProto,
    path: StrPath,
    lowering: Lowering,
    *,
    source: StrPath | None,
    inputs: Sequence[Path] = (),
    to: Format | None = None,
    external: bool | None = None,
    limits: Limits,
) -> tuple[Flushed, list[Path]]:
    """Lower `model` and save it as `save_model` does. The model must have no sparse tensors.

    External weights are converted piece by piece, so their size does not matter.
    """
    path = Path(path)
    inputs = [*inputs, *source_files(model, source, limits)]
    as_ort = (to or format_named(path)) is Format.ORT
    with in_file(source):
        streams = external_tensors(model, limits) or lowered_size(model, limits) > MOST_INLINE
    if as_ort or not streams or BFLOAT16 not in mentioned_types(model, limits):
        lowered = lower_in_place(model, source, lowering, limits)
        return lowered, save_model(
            model, path, source=source, inputs=inputs, to=to, external=external, limits=limits
        )

    paths, files = [path, data_path(path)], ExternalFiles(source)
    with atomic_outputs(paths, inputs=inputs) as (main, data), in_file(source):
        data_file = DataFile(data, paths[1].name)
        # Move the other types first, so that any external bfloat16 is known to be still unmoved.
        for tensor in external_tensors(model, limits):
            if tensor.data_type != BFLOAT16:
                data_file.take(tensor, files, limits)
        lowered = rewrite(
            model, lowering, WeightConverter(lowering.to, files, limits, data_file), limits
        )
        for tensor in external_tensors(model, limits):
            if tensor.data_type == BFLOAT16:
                data_file.take(tensor, files, limits)
        main.write(model.SerializeToString())
    return lowered, paths


def in_file(source: StrPath | None) -> AbstractContextManager[None]:
    """Start the messages of errors with `source`, if that is a file and not just a folder."""
    return located(str(source)) if source is not None and Path(source).is_file() else nullcontext()


def lowered_size(model: ModelProto, limits: Limits) -> int:
    """Return the bytes that the weights take once bfloat16 is float32."""
    return sum(
        raw_size(tensor, limits) * (2 if tensor.data_type == BFLOAT16 else 1)
        for tensor in all_tensors(model, limits)
    )
