"""The installed onnxruntime, and workarounds for its quirks."""

import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from math import prod
from typing import Any

from endian.core.byteorder import HOST
from endian.core.codec import from_bytes
from endian.core.errors import needs_extra
from endian.core.types import Array, ElementType
from endian.models import tiny_models

CPU = "CPUExecutionProvider"
LOG_FATAL_ONLY = 4

# The types of several bytes whose typed field in TensorProto is wider than they are.
_STORED_WIDER = frozenset(map(ElementType.of, ["FLOAT16", "BFLOAT16", "INT16", "UINT16", "UINT32"]))
# Debian's build shares libonnx, and registers that library's operators in it a second time.
_SCHEMA_ERROR = re.compile(
    rb"^Schema error: Trying to register schema with name .*already registered.*\n\n?", re.MULTILINE
)


def need_runtime() -> None:
    """Refuse a host that has no onnxruntime, without the cost of importing it."""
    with needs_extra("runtime"):
        if find_spec("onnxruntime") is None:
            raise ModuleNotFoundError(name="onnxruntime")


@cache
def load_runtime() -> Any:
    """Import onnxruntime, so that later sessions print no "Schema error" lines."""
    with needs_extra("runtime"), hidden_schema_errors():
        import onnxruntime

        # The lines come once, with the first session that has a node. Provoking them here means
        # that stderr is never held back while a real model loads.
        onnxruntime.InferenceSession(tiny_models.negate(), providers=[CPU])
    return onnxruntime


@contextmanager
def hidden_schema_errors() -> Iterator[None]:
    """Hold back what is written to stderr, and pass on all but the harmless lines."""
    try:
        real = os.dup(2)
    except OSError:  # There is no stderr.
        yield
        return
    with os.fdopen(real, "wb") as stderr, tempfile.TemporaryFile() as held:
        _flush()
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            _flush()
            os.dup2(real, 2)
            held.seek(0)
            stderr.write(_SCHEMA_ERROR.sub(b"", held.read()))


def is_runtime_error(error: BaseException) -> bool:
    """Return whether onnxruntime raised `error`. Its exceptions have no base class of their own."""
    return type(error).__module__.startswith("onnxruntime") or type(error) is RuntimeError


def copied_out(value: Any, element: ElementType) -> Array:
    """Copy the array out of an OrtValue on the CPU. Its `numpy` method lacks ml_dtypes' types."""
    shape = value.shape()
    size = element.nbytes(prod(shape))
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return from_bytes(data, element, shape, byteorder=HOST)


def optimizer_damages(types: Iterable[int]) -> bool:
    """Return whether the installed runtime's optimizer corrupts constants of these types."""
    return not _STORED_WIDER.isdisjoint(types) and _folds_wrongly()


@cache
def _folds_wrongly() -> bool:
    """Test for a fault of onnxruntime 1.23 on s390x, which swaps at the typed field's width."""
    model = tiny_models.cast_constant()
    (result,) = load_runtime().InferenceSession(model, providers=[CPU]).run(None, {})
    return bool(result.tolist() != [1, 2])


def _flush() -> None:
    if sys.stderr is not None:
        sys.stderr.flush()
