"""Importing onnxruntime, without the noise that Debian's build makes."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from endian.core.errors import needs_extra

CPU = "CPUExecutionProvider"

# Debian's build shares libonnx, and registers that library's operators in it a second time.
_SCHEMA_ERROR = re.compile(
    rb"^Schema error: Trying to register schema with name .*already registered.*\n\n?", re.MULTILINE
)


@cache
def load_runtime() -> Any:
    """The onnxruntime module. Sessions made after this call print no "Schema error" lines."""
    with needs_extra("runtime"), hidden_schema_errors():
        import onnxruntime

        # The lines come once, with the first session. Provoking them here means that stderr is
        # never held back while a real model loads.
        onnxruntime.InferenceSession(_smallest_model(), providers=[CPU])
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
    """Whether onnxruntime raised `error`. Its exceptions have no base class of their own."""
    return type(error).__module__.startswith("onnxruntime") or type(error) is RuntimeError


def _flush() -> None:
    if sys.stderr is not None:
        sys.stderr.flush()


def _smallest_model() -> bytes:
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "first", [x], [y])
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    return model.SerializeToString()
