"""Which compiled functions a traced statement may call."""

import collections
import struct

import ml_dtypes
import numpy as np
import pytest

from endian.qemu.plugin.tracing.compiled import reached


class Plain(list):
    __slots__ = ("size",)
    __new__, add = list.__new__, list.append


@pytest.mark.parametrize(
    "value", [len, struct.pack, [].append, np.zeros, np.zeros(1), collections.deque(), Plain()]
)
def test_python_and_numpy_are_not_named(value):
    assert reached(value, ["append", "add", "size", "sum"]) == []


def test_a_compiled_class_that_gives_its_package_as_its_module():
    assert reached(ml_dtypes.bfloat16, []) == ["ml_dtypes.bfloat16"]
    assert reached(ml_dtypes.bfloat16(1), ["__float__"]) == ["ml_dtypes.bfloat16.__float__"]
