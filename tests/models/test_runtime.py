import os
import subprocess
import sys

import pytest

from endian import ElementType
from endian.models.installed_runtime import hidden_schema_errors, optimizer_damages
from tests.support import ROOT

HARMLESS = (
    b"Schema error: Trying to register schema with name Abs (domain:  version: 1) from file "
    b"./onnx/defs/math/old.cc line 2747, but it is already registered from file "
    b"./onnx/defs/math/old.cc line 2747\n\n"
)


def test_only_the_harmless_lines_are_hidden(capfd):
    with pytest.raises(KeyError), hidden_schema_errors():
        os.write(2, b"before\n\n" + HARMLESS * 2 + b"Schema error: a real one\n" + HARMLESS)
        raise KeyError
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "before\n\nSchema error: a real one\nafter\n"


@pytest.mark.endian("big")
def test_a_new_process_prints_none_of_them():
    pytest.importorskip("onnxruntime")
    program = (
        "from endian.models.installed_runtime import load_runtime\n"
        "from tests.support import CASES\n"
        "load_runtime().InferenceSession(str(CASES / 'mlp.onnx'))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, cwd=ROOT, check=True
    )
    assert b"Schema error" not in done.stderr


@pytest.mark.endian("little")
def test_a_sound_optimizer_is_left_on():
    pytest.importorskip("onnxruntime")
    assert not optimizer_damages(ElementType)


def test_models_without_the_affected_types_are_optimized_on_any_host():
    assert not optimizer_damages([ElementType.FLOAT, ElementType.INT64, ElementType.INT8])
