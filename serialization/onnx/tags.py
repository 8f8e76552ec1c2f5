"""The tags of the fields in onnx.proto that endian reads or edits without parsing a model."""

from endian.serialization.protobuf.wire import FIXED32, LENGTH, VARINT, tag


def _delimited(*numbers: int) -> list[int]:
    return [tag(number, LENGTH) for number in numbers]


MODEL_GRAPH, MODEL_METADATA, MODEL_TRAINING, MODEL_FUNCTION = _delimited(7, 14, 20, 25)
MODEL_OPSET, OPSET_DOMAIN = _delimited(8, 1)
OPSET_VERSION = tag(2, VARINT)
TRAINING_INITIALIZATION, TRAINING_ALGORITHM = _delimited(1, 2)
FUNCTION_NAME, FUNCTION_INPUT, FUNCTION_OUTPUT = _delimited(1, 4, 5)
FUNCTION_NODE, FUNCTION_DOMAIN, FUNCTION_ATTRIBUTE, FUNCTION_OVERLOAD = _delimited(7, 10, 11, 13)
GRAPH_NODE, GRAPH_INITIALIZER, GRAPH_SPARSE = _delimited(1, 5, 15)
GRAPH_INPUT, GRAPH_OUTPUT = _delimited(11, 12)

NODE_INPUT, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE = _delimited(1, 2, 3, 4)
NODE_ATTRIBUTE, NODE_DOMAIN, NODE_OVERLOAD = _delimited(5, 7, 8)

ATTRIBUTE_NAME, ATTRIBUTE_TENSOR, ATTRIBUTE_GRAPH, ATTRIBUTE_SPARSE = _delimited(1, 5, 6, 22)
ATTRIBUTE_TENSORS, ATTRIBUTE_GRAPHS, ATTRIBUTE_SPARSES = _delimited(10, 11, 23)
ATTRIBUTE_INT = tag(3, VARINT)

# From a ValueInfoProto down to the size of one dimension.
VALUE_NAME, VALUE_TYPE, TYPE_TENSOR, TYPE_SHAPE, SHAPE_DIMENSION = _delimited(1, 2, 1, 2, 1)
DIMENSION_VALUE = tag(1, VARINT)

TENSOR_SEGMENT, TENSOR_NAME, TENSOR_RAW_DATA, TENSOR_EXTERNAL_DATA = _delimited(3, 8, 9, 13)
TENSOR_DATA_TYPE, TENSOR_DATA_LOCATION = tag(2, VARINT), tag(14, VARINT)
SPARSE_VALUES, SPARSE_INDICES = _delimited(1, 2)
ENTRY_KEY, ENTRY_VALUE = _delimited(1, 2)

# A repeated number has two tags: packed, and not.
TENSOR_DIMS = tag(1, LENGTH), tag(1, VARINT)
SPARSE_DIMS = tag(3, LENGTH), tag(3, VARINT)
ATTRIBUTE_FLOATS = tag(7, LENGTH), tag(7, FIXED32)
ATTRIBUTE_INTS = tag(8, LENGTH), tag(8, VARINT)
