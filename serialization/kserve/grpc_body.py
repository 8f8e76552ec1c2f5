"""Encode and decode gRPC's ModelInfer messages, with tensors as raw or as typed contents."""

from typing import Any

import numpy as np

from endian.core.byteorder import native
from endian.core.codec import Buffer, as_bytes, frozen
from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.narrowing import check_range, value_range
from endian.core.shapes import Shape
from endian.core.types import Array
from endian.serialization.kserve import tensors
from endian.serialization.kserve.messages import (
    Budget,
    Parameter,
    Parameters,
    Request,
    Response,
    brief,
    checked_parameters,
    named,
    tensors_of,
    wanted_outputs,
)
from endian.serialization.kserve.protobuf_codec import Message
from endian.serialization.kserve.schema import INFER_REQUEST, INFER_RESPONSE
from endian.serialization.protobuf.varints import count_varints, decode_varints, encode_varints

# The field that holds each datatype, and for a varint the type that protobuf reads it as.
_CONTENTS: dict[str, tuple[str, type | None]] = {
    "BOOL": ("bool_contents", np.bool_),
    "INT8": ("int_contents", np.int32),
    "INT16": ("int_contents", np.int32),
    "INT32": ("int_contents", np.int32),
    "INT64": ("int64_contents", np.int64),
    "UINT8": ("uint_contents", np.uint32),
    "UINT16": ("uint_contents", np.uint32),
    "UINT32": ("uint_contents", np.uint32),
    "UINT64": ("uint64_contents", np.uint64),
    "FP32": ("fp32_contents", None),
    "FP64": ("fp64_contents", None),
    "BYTES": ("bytes_contents", None),
}


def encode_grpc(message: Request | Response, *, raw: bool = True) -> bytes:
    """Serialize `message` as a ModelInferRequest or ModelInferResponse.

    The tensors are sent as raw contents, or as typed contents if `raw` is false.
    """
    role, given = tensors_of(message)
    entries, raw_contents = [], []
    for name, values, parameters in given:
        with located(f"{role} {brief(name)}"):
            array, datatype = tensors.describe(values)
            entry: dict[str, Any] = {"name": name, "datatype": datatype, "shape": array.shape}
            if raw:
                raw_contents.append(tensors.to_raw(array, datatype))
            else:
                entry["contents"] = _to_contents(array, datatype)
            entries.append(entry | {"parameters": _to_map(parameters)})
    fields = {
        "model_name": message.model,
        "model_version": message.version,
        "id": message.id,
        "parameters": _to_map(message.parameters),
        f"{role}s": entries,
        f"raw_{role}_contents": raw_contents,
    }
    if isinstance(message, Response):
        return INFER_RESPONSE.encode(fields)
    wanted = [{"name": name, "parameters": _to_map(p)} for name, p in wanted_outputs(message)]
    return INFER_REQUEST.encode(fields | {"outputs": wanted})


def decode_grpc_request(data: Buffer, *, limits: Limits = DEFAULT_LIMITS) -> Request:
    """Decode a ModelInferRequest. The arrays are native and read-only, and may share `data`."""
    fields, inputs = _decode(INFER_REQUEST, data, "input", limits)
    return Request(
        inputs,
        outputs=tuple(name for name, _ in named(fields["outputs"], "output")),
        input_parameters=_tensor_parameters(fields["inputs"]),
        **_shared(fields),
    )


def decode_grpc_response(data: Buffer, *, limits: Limits = DEFAULT_LIMITS) -> Response:
    """Decode a ModelInferResponse. The arrays are native and read-only, and may share `data`."""
    fields, outputs = _decode(INFER_RESPONSE, data, "output", limits)
    return Response(outputs, **_shared(fields))


def _decode(
    message: Message, data: Buffer, role: str, limits: Limits
) -> tuple[dict[str, Any], dict[str, Array]]:
    view, budget = as_bytes(data).data, Budget(limits)
    limits.check("max_request_bytes", len(view), "the message's size")
    fields = message.decode(view, budget)
    entries, raw = fields[f"{role}s"], fields[f"raw_{role}_contents"]
    if raw and len(raw) != len(entries):
        raise MalformedError(
            f"raw_{role}_contents needs one entry for each of {len(entries):,} {role}s, "
            f"but has {len(raw):,}"
        )
    arrays = {}
    for index, (name, entry) in enumerate(named(entries, role)):
        with located(f"{role} {brief(name)}"):
            datatype, shape = tensors.declared(entry, limits)
            budget.spend_on_tensor()
            contents = {key: value for key, value in entry.get("contents", {}).items() if value}
            if not raw:
                arrays[name] = _from_contents(contents, datatype, shape, budget)
            elif contents:
                raise MalformedError(f"typed contents cannot mix with raw_{role}_contents")
            else:
                arrays[name] = tensors.from_raw(raw[index], datatype, shape, budget)
    return fields, arrays


def _shared(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "model": fields["model_name"],
        "version": fields["model_version"],
        "id": fields["id"],
        "parameters": _from_map(fields["parameters"]),
        "output_parameters": _tensor_parameters(fields["outputs"]),
    }


def _to_contents(array: Array, datatype: str) -> dict[str, Any]:
    field, slot = _contents_field(datatype)
    if datatype == "BYTES":
        return {field: tensors.to_items(array)}
    if slot is None or datatype == "BOOL":  # Packed, these are the same as their raw form.
        return {field: tensors.to_raw(array, datatype)}
    return {field: encode_varints(native(array).reshape(-1))}


def _from_contents(contents: dict[str, Any], datatype: str, shape: Shape, budget: Budget) -> Array:
    field, slot = _contents_field(datatype)
    if stray := contents.keys() - {field}:
        raise MalformedError(f"{datatype} belongs in {field}, but found {min(stray)}")
    element, found = tensors.DATATYPES[datatype], contents.get(field, b"")
    if datatype == "BYTES":
        return tensors.from_items(list(map(bytes, found)), shape)
    if slot is None:
        tensors.check_count(len(found) // element.nbytes(1), datatype, shape)
        return tensors.from_raw(memoryview(found), datatype, shape, budget)
    run = as_bytes(found)
    tensors.check_count(count := count_varints(run), datatype, shape)
    budget.spend(element.nbytes(count))
    array, done = np.empty(count, element.dtype), 0
    for chunk in decode_varints(run):
        values: Array = chunk.astype(slot)
        if datatype != "BOOL":
            check_range(values, *value_range(element), element, done)
        array[done : done + values.size] = values  # This narrows by value, in any order.
        done += values.size
    return frozen(array.reshape(shape))


def _contents_field(datatype: str) -> tuple[str, type | None]:
    if datatype in tensors.RAW_ONLY:
        raise UnsupportedError(f"{datatype} has no typed contents: use raw contents")
    return _CONTENTS[datatype]


def _to_map(parameters: Parameters) -> list[dict[str, Any]]:
    checked = checked_parameters(parameters)
    return [{"key": key, "value": {_choice(value): value}} for key, value in checked.items()]


def _choice(value: Parameter) -> str:
    if isinstance(value, bool):
        return "bool_param"
    if isinstance(value, int):
        return "int64_param" if value < 2**63 else "uint64_param"
    return "double_param" if isinstance(value, float) else "string_param"


def _from_map(entries: list[dict[str, Any]]) -> dict[str, Parameter]:
    return {entry["key"]: value for entry in entries for value in entry.get("value", {}).values()}


def _tensor_parameters(entries: list[dict[str, Any]]) -> dict[str, Parameters]:
    return {entry["name"]: found for entry in entries if (found := _from_map(entry["parameters"]))}
