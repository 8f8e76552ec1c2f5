"""Small models for the tests, and a way to run one that does not involve Session."""

import ctypes

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from endian.models import lower_bf16
from endian.models.installed_runtime import load_runtime

bf16 = ml_dtypes.bfloat16
BF16, FLOAT, BOOL, INT64 = (getattr(TensorProto, n) for n in ("BFLOAT16", "FLOAT", "BOOL", "INT64"))

# Neither the sum nor the product of these fits bfloat16, so a missed rounding shows.
X = np.array([1.0078125, -3.015625, 258.0, 0.00390625], bf16)
W = np.array([0.01171875, 7.03125, 1.5, -129.0], bf16)


def node(op_type, inputs, outputs, **attributes):
    """`inputs` and `outputs` are names with spaces between them."""
    return helper.make_node(op_type, inputs.split(), outputs.split(), **attributes)


def value(name, element=BF16, shape=("n",)):
    return helper.make_tensor_value_info(name, element, shape)


def sequence(name, element=BF16):
    return helper.make_tensor_sequence_value_info(name, element, None)


def tensor(name, array):
    """Made without endian, and without onnx's own encoder, which varies by version."""
    array = np.asarray(array)
    element = {"bfloat16": BF16, "float32": FLOAT, "int64": INT64, "bool": BOOL}[array.dtype.name]
    raw = array.view(f"u{array.itemsize}").astype(f"<u{array.itemsize}").tobytes()
    return TensorProto(name=name, data_type=element, dims=array.shape, raw_data=raw)


def sparse(name, values, indices, size):
    indices = tensor(f"{name}_indices", np.array(indices, np.int64))
    return helper.make_sparse_tensor(tensor(name, values), indices, [size])


def external(folder, name, array):
    """A tensor whose data is appended to `weights.bin` in `folder`."""
    result = tensor(name, array)
    with (folder / "weights.bin").open("ab") as file:
        file.write(b"padding")
        place = {"location": "weights.bin", "offset": file.tell(), "length": len(result.raw_data)}
        file.write(result.raw_data)
    result.ClearField("raw_data")
    result.data_location = TensorProto.EXTERNAL
    for key, entry in place.items():
        result.external_data.add(key=key, value=str(entry))
    return result


def graph(nodes, inputs, outputs, initializers=(), **more):
    """Inputs and outputs given as text are bfloat16 vectors."""
    inputs, outputs = (
        [*map(value, v.split())] if isinstance(v, str) else v for v in (inputs, outputs)
    )
    return helper.make_graph(nodes, "test", inputs, outputs, initializers, **more)


def model(nodes, inputs, outputs, initializers=(), *, opset=17, functions=(), **more):
    imports = [helper.make_opsetid("", opset)]
    domains = {each.domain for each in (*nodes, *functions)} - {""}
    imports += [helper.make_opsetid(domain, 1) for domain in sorted(domains)]
    body = graph(nodes, inputs, outputs, initializers, **more)
    result = helper.make_model(body, opset_imports=imports, ir_version=8 if opset < 19 else 10)
    result.functions.extend(functions)
    return result


def function(name, inputs, outputs, nodes, attributes=(), opset=17):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, imports, list(attributes)
    )


def call(name, inputs, outputs, **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def by_reference(target, name, source, kind=AttributeProto.INT):
    target.attribute.add(name=name, ref_attr_name=source, type=kind)
    return target


def where(opset):
    return model([node("Where", "c x x", "y")], [value("c", BOOL), value("x")], "y", opset=opset)


def dropout_gradient(opset):
    steps = [node("Div", "dy keep", "scaled"), node("Where", "mask scaled keep", "dx")]
    functions = [
        function("DropoutGrad", "dy mask keep", "dx", steps, opset=opset),
        function("Backward", "a b", "c", [call("DropoutGrad", "a b a", "c")], opset=opset),
    ]
    inputs = [value("x"), value("c", BOOL)]
    return model([call("Backward", "x c", "y")], inputs, "y", functions=functions, opset=opset)


def doubling_functions(depth):
    functions = [function("F0", "a", "b", [node("Neg", "a", "b")])]
    for level in range(1, depth):
        steps = [call(f"F{level - 1}", "a", "t"), call(f"F{level - 1}", "t", "b")]
        functions.append(function(f"F{level}", "a", "b", steps))
    return model([call(f"F{depth - 1}", "x", "y")], "x", "y", functions=functions)


def needs_opset(opset):
    return pytest.mark.skipif(onnx.defs.onnx_opset_version() < opset, reason="onnx is too old")


def runtime():
    pytest.importorskip("onnxruntime")
    return load_runtime()


def lowered(source, **options):
    """Lower `source`, and check what every result must meet."""
    before = source.SerializeToString()
    result = lower_bf16(source, **options)
    assert source.SerializeToString() == before
    assert list(result.graph.input) == list(source.graph.input)
    assert list(result.graph.output) == list(source.graph.output)
    onnx.checker.check_model(result, full_check=True)
    return result


def run_bare(source, **feeds):
    """The outputs from onnxruntime itself, with all of its optimisations on."""
    ort = runtime()
    content = source.SerializeToString() if isinstance(source, onnx.ModelProto) else str(source)
    session = ort.InferenceSession(content, providers=["CPUExecutionProvider"])
    values = {
        name: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), BF16)
        if array.dtype == bf16
        else ort.OrtValue.ortvalue_from_numpy(array)
        for name, array in feeds.items()
    }
    return [_array(result) for result in session.run_with_ort_values(None, values)]


def _array(result):
    if result.data_type() != "tensor(bfloat16)":
        return result.numpy().copy()
    data = ctypes.string_at(result.data_ptr(), 2 * int(np.prod(result.shape())))
    return np.frombuffer(data, bf16).reshape(result.shape())


def assert_same(found, expected):
    """Bit for bit, except that any NaN equals any other."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(found), is_nan)
    bits = f"u{found.itemsize}"
    np.testing.assert_array_equal(found.view(bits)[~is_nan], expected.view(bits)[~is_nan])
