"""The smallest models that show onnxruntime's faults, encoded without onnx.

onnx may be missing, or have faults of its own. The numbers are those of the fields in onnx.proto.
"""

FLOAT, INT16, INT64, FLOAT16 = 1, 5, 7, 10


def raw_tensor(name: str, element: int, count: int, data: bytes) -> bytes:
    return _field(1, count) + _field(2, element) + _field(8, name.encode()) + _field(9, data)


def typed_tensor(name: str, element: int, values: list[int]) -> bytes:
    entries = _field(5, b"".join(map(_varint, values)))
    return _field(1, len(values)) + _field(2, element) + entries + _field(8, name.encode())


def lookup(element: int, weights: bytes) -> bytes:
    """Make the model y = w[x], which has a kernel for every type and cannot be folded."""
    return _model("Gather", ["w", "x"], INT64, element, _field(5, weights))


def add_sparse(values: bytes, indices: bytes, size: int) -> bytes:
    """Make the model y = x + w, where the tensor `values` is called w."""
    sparse = _field(1, values) + _field(2, indices) + _field(3, size)
    return _model("Add", ["x", "w"], FLOAT, FLOAT, _field(15, sparse))


def negate() -> bytes:
    return _model("Neg", ["x"], FLOAT, FLOAT, b"")


def cast_constant() -> bytes:
    """Make the model y = Cast([1, 2]) to INT16, which the optimizer folds.

    The count is even because a swap at the wrong width would overrun an odd one.
    """
    weights = raw_tensor("w", FLOAT, 2, bytes.fromhex("0000803f 00000040"))
    attribute = _field(1, b"to") + _field(3, INT16) + _field(20, 2)  # Its type is INT.
    return _model("Cast", ["w"], FLOAT, INT16, _field(5, weights), _field(5, attribute))


def _model(
    operator: str, inputs: list[str], x: int, y: int, constants: bytes, attributes: bytes = b""
) -> bytes:
    node = attributes + b"".join(_field(1, name.encode()) for name in inputs)
    node += _field(2, b"y") + _field(4, operator.encode())
    graph = _field(1, node) + _field(2, b"probe") + constants
    if "x" in inputs:
        graph += _field(11, _vector(b"x", x))
    graph += _field(12, _vector(b"y", y))
    return _field(1, 7) + _field(7, graph) + _field(8, _field(1, b"") + _field(2, 13))


def _vector(name: bytes, element: int) -> bytes:
    """Return a ValueInfo of one dimension, of any size."""
    shape = _field(1, _field(2, b"n"))
    return _field(1, name) + _field(2, _field(1, _field(1, element) + _field(2, shape)))


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
