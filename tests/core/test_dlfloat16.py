import ml_dtypes
import numpy as np
import pytest

from endian import MalformedError
from endian.core import dlfloat16

ALL = np.arange(2**16, dtype=np.uint16)
IS_NINF = ALL & 0x7FFF == 0x7FFF


def floats(*bits):
    return np.array(bits, np.uint32).view(np.float32)


def test_the_known_answers_of_onnx_mlir():
    assert dlfloat16.encode([0, 1, 2, 3, 4, 5]).tolist() == [
        0,
        0x3E00,
        0x4000,
        0x4100,
        0x4200,
        0x4280,
    ]
    assert dlfloat16.encode([3.40282e38, -3.40282e38], saturate=True).tolist() == [0x7FFE, 0xFFFE]
    assert dlfloat16.decode([0x7FFE, 0x0001]).tolist() == [8573157376, 513 * 2.0**-40]


def test_every_pattern_decodes_by_the_formula_and_encodes_back():
    sign, exponent, fraction = (part.astype(int) for part in (ALL >> 15, ALL >> 9 & 63, ALL & 511))
    magnitude = np.where(exponent + fraction == 0, 0.0, np.ldexp(1 + fraction / 512, exponent - 31))
    expected = np.where(sign, -magnitude, magnitude).astype(np.float32)
    values = dlfloat16.decode(ALL)
    assert values[~IS_NINF].tobytes() == expected[~IS_NINF].tobytes()
    assert np.isnan(values[IS_NINF]).all()
    np.testing.assert_array_equal(dlfloat16.encode(values)[~IS_NINF], ALL[~IS_NINF])


@pytest.mark.parametrize("sign", [0, 0x8000])
def test_every_tie_rounds_away_from_zero(sign):
    low = np.arange(1, 0x7FFE, dtype=np.uint16) | np.uint16(sign)
    ties = (dlfloat16.decode(low) + dlfloat16.decode(low + 1)) / 2
    np.testing.assert_array_equal(dlfloat16.encode(ties), low + 1)
    np.testing.assert_array_equal(dlfloat16.encode(np.nextafter(ties, np.float32(0))), low)


def test_overflow():
    values = floats(0x4FFF9FFF, 0x4FFFA000, 0xCFFFA000, 0x7F800000, 0xFF800000, 0x7FC00000)
    assert dlfloat16.encode(values).tolist() == [0x7FFE, 0x7FFF, 0xFFFF, 0x7FFF, 0xFFFF, 0x7FFF]
    saturated = dlfloat16.encode(values, saturate=True)
    assert saturated.tolist() == [0x7FFE, 0x7FFE, 0xFFFE, 0x7FFF, 0xFFFF, 0x7FFF]
    assert dlfloat16.encode([1e300], saturate=True).tolist() == [0x7FFE]


def test_underflow_keeps_the_sign():
    values = floats(0x30002000, 0x30001FFF, 0xB0001FFF, 0x2FFFFFFF, 0x80000001)
    assert dlfloat16.encode(values).tolist() == [0x0001, 0, 0x8000, 0, 0x8000]


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f2", ml_dtypes.bfloat16])
def test_any_float_type_byte_order_and_shape(dtype):
    assert dlfloat16.encode(np.array([[1.5, -5], [2, 3]], dtype).T).tolist() == [
        [0x3F00, 0x4000],
        [0xC280, 0x4100],
    ]
    assert dlfloat16.encode(np.array(5, dtype)).shape == ()


@pytest.mark.parametrize("order", "<>")
def test_patterns_of_either_byte_order(order):
    assert dlfloat16.decode(np.array([0x4280], f"{order}u2")).tolist() == [5]


def test_wrong_input():
    for patterns in [1.0], [-1], [2**16]:
        with pytest.raises(MalformedError, match="integers from 0 to 0xFFFF"):
            dlfloat16.decode(patterns)
    with pytest.raises(MalformedError, match="real numbers"):
        dlfloat16.encode([1j])
