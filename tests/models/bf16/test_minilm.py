"""A real transformer, turned to bfloat16 throughout."""

import numpy as np
import onnx
import onnx.version_converter
import pytest

from benchmarks.harness import MINILM, hub_model
from endian.models import Session, audit_bf16
from tests.models.bf16.build import BF16, FLOAT, bf16, runtime, tensor

pytestmark = pytest.mark.slow

# "This is an example sentence", and one place of padding, so that the mask has work to do.
FEEDS = {
    "input_ids": np.array([[101, 2023, 2003, 2019, 2742, 6251, 102, 0]], np.int64),
    "attention_mask": np.array([[1, 1, 1, 1, 1, 1, 1, 0]], np.int64),
    "token_type_ids": np.zeros((1, 8), np.int64),
}
LARGEST = 3.3895313892515355e38


@pytest.fixture(scope="module")
def original():
    runtime()
    return hub_model(MINILM)


@pytest.fixture(scope="module")
def narrow(original):
    result = onnx.version_converter.convert_version(onnx.load(str(original)), 16)
    del result.graph.value_info[:]
    attributes = [attribute for each in result.graph.node for attribute in each.attribute]
    for weight in (*result.graph.initializer, *(each.t for each in attributes)):
        if weight.data_type == FLOAT:
            values = np.frombuffer(weight.raw_data, "<f4").astype(np.float32).reshape(weight.dims)
            weight.CopyFrom(tensor(weight.name, np.clip(values, -LARGEST, LARGEST).astype(bf16)))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == FLOAT:
            attribute.i = BF16
    result.graph.output[0].type.tensor_type.elem_type = BF16
    return result


def sentence_embedding(hidden):
    mean = hidden.astype(np.float64)[FEEDS["attention_mask"] == 1].mean(0)
    return mean / np.linalg.norm(mean)


def test_it_runs_through_session_and_not_without(original, narrow):
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        runtime().InferenceSession(narrow.SerializeToString())
    (expected,) = runtime().InferenceSession(str(original)).run(None, FEEDS)
    (found,) = Session(narrow).run(None, FEEDS)
    assert found.dtype == bf16
    assert 0.99 <= sentence_embedding(found) @ sentence_embedding(expected) < 1


def test_its_schemas_allow_what_the_runtime_lacks(narrow):
    assert audit_bf16(narrow, target="onnx").is_clean
    refused = {
        each.op_type
        for each in audit_bf16(narrow, target="onnxruntime").nodes
        if each.allowed is False
    }
    assert {"Add", "MatMul"} <= refused
    assert not {"Gather", "Reshape", "Cast"} & refused
