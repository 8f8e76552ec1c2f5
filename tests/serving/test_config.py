import pytest

from endian import EndianError
from endian.serving.server.config import Config, TensorSpec, parse_config

CONFIG = """\
# Written as Triton's own examples are.
name: "mod" 'èle'  # a "comment"
platform: "onnxruntime\\x5fonnx"
max_batch_size: 0x8;
input [
  { name: "a#b", data_type: TYPE_BF16, dims: [ -1, 3 ] format: FORMAT_NONE },
  { name: "s" data_type: TYPE_STRING dims: 1 reshape: { shape: [ ] } optional: true }
]
output: < name: "y" data_type: TYPE_FP32 dims: 2 dims: 3 label_filename: "labels.txt" >
instance_group [ { count: 1 kind: KIND_CPU gpus: [ 0, 1 ] } ]
dynamic_batching { }
parameters { key: "k" value: { string_value: "}" } }
model_warmup [ { inputs { key: "a" value { zero_data: true } } } ]
version_policy: { latest { num_versions: 2 } }
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_as_people_save_it(encoding, newline):
    assert parse_config(CONFIG.replace("\n", newline).encode(encoding)) == Config(
        name="modèle",
        max_batch_size=8,
        inputs=(TensorSpec("a#b", "BF16", (-1, 3)), TensorSpec("s", "BYTES", (1,), (), True)),
        outputs=(TensorSpec("y", "FP32", (2, 3)),),
        latest=2,
    )


@pytest.mark.parametrize(
    ("policy", "served"),
    [
        ("", [10]),
        ("version_policy { latest { num_versions: 2 } }", [2, 10]),
        ("version_policy { all { } }", [1, 2, 10]),
        ("version_policy { specific { versions: [ 10, 1 ] } }", [1, 10]),
    ],
)
def test_version_policies(policy, served):
    assert parse_config(policy.encode()).served_versions([2, 10, 1]) == served


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name: "m"\ninput {', "line 2: expected a field's name or '}', but found the end"),
        ('\n\nname: "m', "line 3: expected a value"),
        ('name "m"', "expected ':' or '{'"),
        ("dims: [1 2]", "expected ',' or ']'"),
        ('{"name": "m"}', "expected a field's name"),
        ('name: "\\xff"', "a string of UTF-8"),
        ('name: "\\x"', "valid escapes"),
        ("a {" * 5000, "at most 32 levels"),
        ('name: "a" name: "b"', "name is given twice"),
        ("name { }", "takes a value"),
        ("version_policy: all", "takes braces"),
        ("max_batchsize: 8", "did you mean 'max_batch_size'"),
        ("inputs [ ]", "did you mean 'input'"),
        ("max_batch_size: -1", "whole numbers from 0, not '-1'"),
        ("max_batch_size: " + "9" * 5000, "whole numbers from 0"),
        ('backend: "python"', "its backend is 'python'; only 'onnxruntime' is served"),
        ("sequence_batching { }", "sequence_batching is not supported"),
        ("input { dims: 1 }", "each input needs a name"),
        ('input { name: "x" data_type: BF16 }', "input 'x': data_type is 'BF16', none of TYPE_"),
        ('input { name: "x" datatype: TYPE_BF16 }', "did you mean 'data_type'"),
        ('input { name: "x" data_type: TYPE_BOOL dims: -2 }', "whole numbers from -1"),
        ('output { name: "x" data_type: TYPE_BOOL dims: 2 reshape { } }', "cannot be reshaped"),
        ('input { name: "x" data_type: TYPE_BOOL }' * 2, "input 'x': it is given twice"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_config_is_named(text, message):
    with pytest.raises(EndianError) as caught:
        parse_config(text.encode())
    assert message in str(caught.value)
