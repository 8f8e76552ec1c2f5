"""The forms in which a model can be handed to onnxruntime, best first."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from google.protobuf.message import EncodeError
from onnx import ModelProto

from endian.core.errors import LimitError, MalformedError
from endian.core.limits import Limits
from endian.models.bf16.interface import widen_interface
from endian.models.bf16.lower import in_file, lower_in_place, lowered_size, save_lowered
from endian.models.bf16.rewrite import Lowering
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.value_types import BFLOAT16, from_proto, has_bf16
from endian.serialization.files.external import StrPath
from endian.serialization.formats import Format, detect, format_named, map_source
from endian.serialization.model_files import (
    external_tensors,
    inline_external,
    load_model,
    save_model,
    source_files,
)
from endian.serialization.onnx.element_types import mentioned_types
from endian.serialization.onnx.sparse_tensor import densify
from endian.serialization.onnx.traversal import sparse_tensors

ModelSource: TypeAlias = StrPath | bytes | bytearray | memoryview | ModelProto

# A rewritten model with more weight than this goes through files, to spare copies in memory.
_MOST_IN_MEMORY = 256 << 20


class ModelForm(NamedTuple):
    """A model as the runtime gets it."""

    content: str | bytes
    format: Format = Format.ONNX
    is_temporary: bool = False
    """Whether the model is in files that are deleted once it has loaded."""


class SessionModel:
    """The model that a Session was given. It is parsed again for each form, and never changed."""

    def __init__(self, source: ModelSource, base_dir: StrPath | None, limits: Limits) -> None:
        self._limits = limits
        self._content = _content(source)
        self._path = self._content if isinstance(self._content, Path) else None
        self._base = self._path if base_dir is None else Path(base_dir).absolute()
        self._parsed: ModelProto | None = load_model(self._content, limits=limits)
        model = self._parsed
        with in_file(self._path):
            self._format = detect(map_source(self._content))
            if model.functions:  # Check the limits, since the runtime inlines without any.
                TypeInference(model, limits).main()
            self.types = mentioned_types(model, limits)
            self.has_bf16 = BFLOAT16 in self.types
            self._has_sparse = next(sparse_tensors(model, limits), None) is not None
            self._has_external = bool(external_tensors(model, limits))
        source_files(model, self._base, limits)  # Refuses a path that leads elsewhere.
        declared = {v.name: from_proto(v.type) for v in (*model.graph.output, *model.graph.input)}
        self.bf16_types = {name: t for name, t in declared.items() if t and has_bf16(t)}
        """The inputs and outputs that hold bfloat16. Every form has float32 in its place."""

    def forms(
        self, cleanup: ExitStack, *, round_results: bool, try_kernels: bool
    ) -> Iterator[ModelForm]:
        """Yield the forms to try. With `try_kernels`, the first computes in real bfloat16."""
        if self.has_bf16:
            if try_kernels and widen_interface(model := self._dense(), self._limits):
                yield self._form(model, None, cleanup)
            lowering = Lowering(round_results=round_results, keep_interface=False)
            yield self._form(self._dense(), lowering, cleanup)
            return
        if not self._has_sparse and (form := self._as_given()):
            self._parsed = None
            yield form
            if self._format is Format.ONNX:
                return
        # Only from .onnx does the runtime expand functions and add Casts for float16.
        yield self._form(self._dense(), None, cleanup)

    def save(
        self, path: StrPath, *, round_results: bool, to: Format | None, external: bool | None
    ) -> list[Path]:
        model = self._take()
        inputs = source_files(model, self._base, self._limits)
        if self._path:
            inputs.append(self._path)
        with in_file(self._path):
            densify(model, self._base, limits=self._limits)
        return save_lowered(
            model,
            path,
            Lowering(round_results=round_results),
            source=self._base,
            inputs=inputs,
            to=to,
            external=external,
            limits=self._limits,
        )[1]

    def _as_given(self) -> ModelForm | None:
        # The runtime tells a file's format by its suffix, but that of bytes by their content.
        path = self._path
        if path and path == self._base and self._format is format_named(path) is Format.ONNX:
            return ModelForm(str(path))
        if self._has_external:
            return None
        content = self._content
        return ModelForm(
            content if isinstance(content, bytes) else content.read_bytes(), self._format
        )

    def _form(self, model: ModelProto, lowering: Lowering | None, cleanup: ExitStack) -> ModelForm:
        limits, base = self._limits, self._base
        if lowered_size(model, limits) <= _MOST_IN_MEMORY:
            if lowering:
                lower_in_place(model, base, lowering, limits)
            with in_file(self._path):
                inline_external(model, base, limits=limits)
            return ModelForm(model.SerializeToString())
        folder = TemporaryDirectory(prefix="endian-", ignore_cleanup_errors=True)
        path = Path(cleanup.enter_context(folder), "model.onnx")
        if lowering:
            save_lowered(model, path, lowering, source=base, limits=limits)
        else:
            save_model(model, path, source=base, limits=limits)
        return ModelForm(str(path), is_temporary=True)

    def _dense(self) -> ModelProto:
        model = self._take()
        if self._has_sparse:
            with in_file(self._path):
                densify(model, self._base, limits=self._limits)
        return model

    def _take(self) -> ModelProto:
        model, self._parsed = self._parsed, None
        return load_model(self._content, limits=self._limits) if model is None else model


def _content(source: ModelSource) -> Path | bytes:
    if isinstance(source, str | os.PathLike):
        return Path(source).absolute()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not isinstance(source, ModelProto):
        raise MalformedError(f"expected a path, bytes or a ModelProto, not {type(source).__name__}")
    try:
        return source.SerializeToString()
    except (ValueError, EncodeError):
        raise LimitError(
            "protobuf holds 2 GiB: save the model with external data, and open it by its path"
        ) from None
