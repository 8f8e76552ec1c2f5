import ml_dtypes
import numpy as np
import onnx
import pytest

from endian import ElementType, Limits, MalformedError, UnsupportedError


def test_the_table_agrees_with_onnx():
    assert [int(element) for element in ElementType] == list(range(1, 29))
    known = dict(onnx.TensorProto.DataType.items())
    shared = [element for element in ElementType if element.name in known]
    assert len(shared) >= 16
    for element in shared:
        assert element == known[element.name]
        if hasattr(onnx.helper, "tensor_dtype_to_field"):
            assert element.field == onnx.helper.tensor_dtype_to_field(int(element))


@pytest.mark.parametrize("element", ElementType, ids=str)
def test_a_type_is_found_by_id_name_or_dtype_of_either_order(element):
    dtype = element.dtype
    for spelling in (int(element), np.int32(element), element.name, dtype, dtype.newbyteorder()):
        assert ElementType.of(spelling) is element


def test_aliases():
    assert ElementType.of(np.longlong) is ElementType.INT64
    assert ElementType.of(ml_dtypes.bfloat16) is ElementType.BFLOAT16
    assert ElementType.of("U3") is ElementType.of("S3") is ElementType.STRING


@pytest.mark.parametrize("bad", [0, 29, -1, None, "nonsense", "M8[s]", ml_dtypes.float8_e3m4])
def test_other_types_are_refused(bad):
    with pytest.raises(UnsupportedError, match="element type"):
        ElementType.of(bad)


def test_a_limit_must_be_a_whole_number():
    with pytest.raises(MalformedError, match="max_rank"):
        Limits(max_rank=-1)
