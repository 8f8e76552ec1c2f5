"""MiniLM and Kokoro: healthy, reversed by us, and damaged by the real onnxruntime on s390x."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from ml_dtypes import bfloat16

from benchmarks.harness import KOKORO, MINILM, hub_model
from endian.models import check
from endian.serialization import open_model
from tests.models.damage.build import entries, finding, little, outputs, raw, tensor_bytes

pytestmark = pytest.mark.slow

MODELS = [(MINILM,), (MINILM, "onnx/model_quantized.onnx"), (KOKORO,)]
SAVE = """
import sys, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.optimized_model_filepath = sys.argv[2]
onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
"""


def downloaded(*name):
    pytest.importorskip("huggingface_hub")
    return hub_model(*name)


@pytest.mark.parametrize("name", MODELS, ids=["MiniLM", "quantized", "Kokoro"])
def test_healthy_models_raise_no_alarm(name):
    report = check(downloaded(*name))
    assert report.damaged == []
    assert sum(each.verdict == "ok" for each in report.findings) > 0.99 * len(report.findings)


@pytest.mark.endian("little")  # Converting 100 million weights takes minutes under emulation.
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_reversed_weights_are_found(dtype):
    healthy, damaged = Counter(), Counter()
    for name in MODELS:
        with open_model(downloaded(*name)) as tensors:
            for tensor in tensors.values():
                if tensor.type.name == "FLOAT" and (array := tensor.numpy()).size >= 32:
                    array = array.reshape(-1)[:100_000].astype(dtype)
                    plain, reversed_ = raw("w", array), raw("w", array, array.itemsize)
                    healthy[finding(plain).verdict] += 1
                    if plain != reversed_:
                        damaged[finding(reversed_).verdict] += 1
    assert healthy["damaged"] == 0
    assert damaged["damaged"] >= 0.99 * damaged.total() > 500


@pytest.mark.endian("little")
def test_minilm_saved_on_s390x_repairs_to_its_source(cli, tmp_path):
    source, damaged, mended = downloaded(MINILM), tmp_path / "bad.ort", tmp_path / "good.ort"
    run = [sys.executable, "-m", "endian", "run", "--bare", "--image", "forky", "--"]
    subprocess.run([*run, "python3", "-c", SAVE, source, damaged], check=True, capture_output=True)

    relations = entries(cli("diff", source, damaged, "--json")).values()
    changed = {each["name_in_b"] for each in relations if each["relation"] != "identical"}
    if not changed:
        pytest.skip("the image's onnxruntime no longer has the fault")
    assert {each.name for each in check(damaged).damaged} == changed
    assert len(changed) > 100

    assert "onnxruntime loads it" in cli("repair", damaged, "-o", mended).out
    expected = {key.removesuffix("::value"): data for key, data in tensor_bytes(source).items()}
    assert tensor_bytes(mended) == expected

    ids = np.array([[101, 7592, 2088, 102]])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    assert little(outputs(mended, feeds)[0]) == little(outputs(source, feeds)[0])
