"""The Triton model repository that the probe needs."""

from pathlib import Path

from onnx import ModelProto, TensorProto, helper

from endian.core.errors import MalformedError
from endian.serialization.files.output import atomic_outputs
from endian.serialization.kserve.schema import CONFIG_TYPES
from endian.serialization.kserve.tensors import DATATYPES
from endian.serving.probe.cases import INPUTS, OUTPUT, model_name

_OPERATORS = {"BOOL": "Xor", "BYTES": "StringConcat"}
# Older runtimes have no Add for these, so they go through INT64.
_WIDENED = ("INT8", "INT16", "UINT8", "UINT16", "UINT32", "UINT64")


def write_models(repository: Path) -> list[str]:
    """Write a model for each datatype, and return their names. No other file is replaced."""
    files = {}
    for datatype in DATATYPES:
        folder = repository / model_name(datatype)
        files[folder / "1" / "model.onnx"] = _model(datatype).SerializeToString()
        files[folder / "config.pbtxt"] = _config(datatype).encode()
    for path, data in files.items():
        if path.exists() and path.read_bytes() != data:
            raise MalformedError(f"{path} exists and differs; remove it, or choose another folder")
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_outputs([path]) as (file,):
            file.write(data)
    return [model_name(datatype) for datatype in DATATYPES]


def _model(datatype: str) -> ModelProto:
    element = int(DATATYPES[datatype])
    if datatype in _WIDENED:
        wide = [f"{name}_wide" for name in INPUTS]
        nodes = [
            helper.make_node("Cast", [INPUTS[0]], [wide[0]], to=TensorProto.INT64),
            helper.make_node("Cast", [INPUTS[1]], [wide[1]], to=TensorProto.INT64),
            helper.make_node("Add", wide, ["sum"]),
            helper.make_node("Cast", ["sum"], [OUTPUT], to=element),
        ]
    else:
        nodes = [helper.make_node(_OPERATORS.get(datatype, "Add"), INPUTS, [OUTPUT])]
    *inputs, output = (
        helper.make_tensor_value_info(name, element, ["N"]) for name in (*INPUTS, OUTPUT)
    )
    return helper.make_model(
        helper.make_graph(nodes, model_name(datatype), inputs, [output]),
        producer_name="endian",
        ir_version=10,
        opset_imports=[helper.make_opsetid("", 21)],
    )


def _config(datatype: str) -> str:
    def tensor(role: str, name: str) -> str:
        return f'{role} {{ name: "{name}" data_type: {CONFIG_TYPES[datatype]} dims: [ -1 ] }}\n'

    return (
        f'name: "{model_name(datatype)}"\nbackend: "onnxruntime"\nmax_batch_size: 0\n'
        + "".join(tensor("input", name) for name in INPUTS)
        + tensor("output", OUTPUT)
    )
