"""The messages of `inference.GRPCInferenceService`, with the protocol's own field names."""

from endian.serialization.kserve.protobuf_codec import Field, Message, OneOf
from endian.serialization.kserve.tensors import DATATYPES

SERVICE = "inference.GRPCInferenceService"

# What a model's configuration calls each datatype.
CONFIG_TYPES = {name: f"TYPE_{'STRING' if name == 'BYTES' else name}" for name in DATATYPES}

_NAME = Field(1, "string")
_PARAMETER = Message(
    key=_NAME,
    value=Field(
        2,
        OneOf(
            bool_param=Field(1, "bool"),
            int64_param=Field(2, "int"),
            string_param=Field(3, "string"),
            double_param=Field(4, "double"),  # This and the next are Triton's additions.
            uint64_param=Field(5, "uint"),
        ),
    ),
)
_CONTENTS = Message(
    bool_contents=Field(1, "varints"),
    int_contents=Field(2, "varints"),
    int64_contents=Field(3, "varints"),
    uint_contents=Field(4, "varints"),
    uint64_contents=Field(5, "varints"),
    fp32_contents=Field(6, "fixed32s"),
    fp64_contents=Field(7, "fixed64s"),
    bytes_contents=Field(8, "bytes", repeated=True),
)
_DESCRIPTION = {
    "name": _NAME,
    "datatype": Field(2, "string"),
    "shape": Field(3, "int", repeated=True),
}
_TENSOR = Message(
    **_DESCRIPTION,
    parameters=Field(4, _PARAMETER, repeated=True),
    contents=Field(5, _CONTENTS),
)
_INFER = {
    "model_name": _NAME,
    "model_version": Field(2, "string"),
    "id": Field(3, "string"),
    "parameters": Field(4, _PARAMETER, repeated=True),
}

INFER_REQUEST = Message(
    **_INFER,
    inputs=Field(5, _TENSOR, repeated=True),
    outputs=Field(
        6, Message(name=_NAME, parameters=Field(2, _PARAMETER, repeated=True)), repeated=True
    ),
    raw_input_contents=Field(7, "bytes", repeated=True),
)
INFER_RESPONSE = Message(
    **_INFER,
    outputs=Field(5, _TENSOR, repeated=True),
    raw_output_contents=Field(6, "bytes", repeated=True),
)

_DATA_TYPE = Field(2, ("TYPE_INVALID", *CONFIG_TYPES.values()))
_RESHAPE = Field(5, Message(shape=Field(1, "int", repeated=True)))
# The part of Triton's ModelConfig that says how to call a model.
_CONFIG = Message(
    name=_NAME,
    platform=Field(2, "string"),
    max_batch_size=Field(4, "int"),
    input=Field(
        5,
        Message(
            name=_NAME,
            data_type=_DATA_TYPE,
            dims=Field(4, "int", repeated=True),
            reshape=_RESHAPE,
            optional=Field(8, "bool"),
        ),
        repeated=True,
    ),
    output=Field(
        6,
        Message(
            name=_NAME, data_type=_DATA_TYPE, dims=Field(3, "int", repeated=True), reshape=_RESHAPE
        ),
        repeated=True,
    ),
    backend=Field(17, "string"),
)

_EMPTY = Message()
_MODEL = Message(name=_NAME, version=Field(2, "string"))
_READY = Message(ready=Field(1, "bool"))
_TENSOR_METADATA = Message(**_DESCRIPTION)

STAGES = ("compute_input", "compute_infer", "compute_output")
OUTCOMES = ("success", "fail", "queue", *STAGES, "cache_hit", "cache_miss")
_DURATION = Message(count=Field(1, "uint"), ns=Field(2, "uint"))
_STATISTICS = Message(
    **_MODEL.fields,
    last_inference=Field(3, "uint"),
    inference_count=Field(4, "uint"),
    execution_count=Field(5, "uint"),
    inference_stats=Field(
        6, Message(**{name: Field(number, _DURATION) for number, name in enumerate(OUTCOMES, 1)})
    ),
    batch_stats=Field(
        7,
        Message(
            batch_size=Field(1, "uint"),
            **{name: Field(number, _DURATION) for number, name in enumerate(STAGES, 2)},
        ),
        repeated=True,
    ),
)
_INDEX_ENTRY = Message(**_MODEL.fields, state=Field(3, "string"), reason=Field(4, "string"))

# The request and response of every method but ModelInfer.
METHODS = {
    "ServerLive": (_EMPTY, Message(live=Field(1, "bool"))),
    "ServerReady": (_EMPTY, _READY),
    "ModelReady": (_MODEL, _READY),
    "ServerMetadata": (
        _EMPTY,
        Message(
            name=_NAME, version=Field(2, "string"), extensions=Field(3, "string", repeated=True)
        ),
    ),
    "ModelMetadata": (
        _MODEL,
        Message(
            name=_NAME,
            versions=Field(2, "string", repeated=True),
            platform=Field(3, "string"),
            inputs=Field(4, _TENSOR_METADATA, repeated=True),
            outputs=Field(5, _TENSOR_METADATA, repeated=True),
        ),
    ),
    "ModelConfig": (_MODEL, Message(config=Field(1, _CONFIG))),
    "ModelStatistics": (_MODEL, Message(model_stats=Field(1, _STATISTICS, repeated=True))),
    "RepositoryIndex": (_EMPTY, Message(models=Field(1, _INDEX_ENTRY, repeated=True))),
    "RepositoryModelLoad": (_EMPTY, _EMPTY),
    "RepositoryModelUnload": (_EMPTY, _EMPTY),
}
ALL_METHODS = (*METHODS, "ModelInfer")
