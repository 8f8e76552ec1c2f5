"""Encode and decode HTTP bodies, which hold JSON followed by the bytes of each binary tensor."""

import json
import re
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from endian.core.codec import Buffer, as_bytes
from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import Array
from endian.serialization.kserve import json_data, tensors
from endian.serialization.kserve.chunks import Chunk, join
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
    text,
    wanted_outputs,
)

JSON_LENGTH = "Inference-Header-Content-Length"
_SIZE = "binary_data_size"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def json_length(headers: Mapping[str, str]) -> int | None:
    """Return how many bytes of the body are JSON, or None if all are. 0 means one bare input."""
    if (value := _header(headers, JSON_LENGTH)) is None:
        return None
    if not re.fullmatch("[0-9]{1,19}", value):
        raise MalformedError(f"{JSON_LENGTH} must be a whole number, not {brief(value)}")
    return int(value)


def decompressed(body: Buffer, headers: Mapping[str, str], limits: Limits) -> memoryview:
    """Undo the body's `Content-Encoding`, without inflating much more than the limit."""
    data = as_bytes(body).data
    limits.check("max_request_bytes", len(data), "the body's size")
    encoding = (_header(headers, "Content-Encoding") or "identity").lower()
    if encoding == "identity":
        return data
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise UnsupportedError(f"the Content-Encoding {brief(encoding)} is not gzip or deflate")
    stream, plain = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
    try:
        for start in range(0, len(data), 4096):  # Each step gives 4 MiB at most.
            plain += stream.decompress(data[start : start + 4096])
            limits.check("max_request_bytes", len(plain), "the decompressed size so far")
            if stream.unused_data:
                raise MalformedError(f"more bytes follow the end of the {encoding} body")
    except zlib.error as error:
        raise MalformedError(f"the body is not valid {encoding}: {error}") from None
    if not stream.eof:
        raise MalformedError(f"the {encoding} body is cut short")
    return memoryview(plain)


def _header(headers: Mapping[str, str], name: str) -> str | None:
    found = (str(value).strip() for key, value in headers.items() if key.lower() == name.lower())
    return next(found, None)


def encode_http(
    message: Request | Response, *, binary: bool | Collection[str] = True
) -> tuple[bytes, dict[str, str]]:
    """Return the body and headers of `message`.

    `binary` says which tensors travel as binary data rather than JSON: all, none, or those named.
    """
    chunks, headers = encode_chunks(message, binary)
    return join(chunks), headers


def encode_chunks(
    message: Request | Response, binary: bool | Collection[str]
) -> tuple[list[Chunk], dict[str, str]]:
    """Like `encode_http`, but return the body in pieces that may share the arrays' memory."""
    document: dict[str, Any] = {}
    if isinstance(message, Response):
        document["model_name"] = text(message.model, "the model's name")
        if text(message.version, "the model's version"):
            document["model_version"] = message.version
    if text(message.id, "the id"):
        document["id"] = message.id
    document |= _parameters_entry(message.parameters)
    role, given = tensors_of(message)
    if isinstance(binary, bool):
        binary = {name for name, _, _ in given} if binary else ()
    elif isinstance(binary, str):
        binary = [binary]
    entries, chunks = [], []
    for name, values, parameters in given:
        with located(f"{role} {brief(name)}"):
            array, datatype = tensors.describe(values)
            entry: dict[str, Any] = {"name": name, "shape": array.shape, "datatype": datatype}
            if name in binary:
                chunks.append(tensors.to_raw(array, datatype))
                parameters = {**parameters, _SIZE: len(chunks[-1])}
            else:
                entry["data"] = json_data.to_list(array, datatype)
            entries.append(entry | _parameters_entry(parameters))
    document[f"{role}s"] = entries
    if isinstance(message, Request) and (wanted := wanted_outputs(message)):
        document["outputs"] = [{"name": name} | _parameters_entry(each) for name, each in wanted]
    head = json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()
    if not chunks:
        return [head], {"Content-Type": "application/json"}
    headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}
    return [head, *chunks], headers


def decode_http_request(
    body: Buffer, headers: Mapping[str, str] | None = None, *, limits: Limits = DEFAULT_LIMITS
) -> Request:
    """Decode a request. The arrays are native and read-only, and may share `body`."""
    document, inputs, input_parameters = _decode(body, headers or {}, "input", limits)
    wanted = dict(named(_entries(document, "outputs", required=False), "output"))
    return Request(
        inputs,
        outputs=tuple(wanted),
        id=_optional_text(document, "id"),
        parameters=_parameters(document),
        input_parameters=input_parameters,
        output_parameters={name: p for name, each in wanted.items() if (p := _parameters(each))},
    )


def decode_http_response(
    body: Buffer, headers: Mapping[str, str] | None = None, *, limits: Limits = DEFAULT_LIMITS
) -> Response:
    """Decode a response. The arrays are native and read-only, and may share `body`."""
    document, outputs, output_parameters = _decode(body, headers or {}, "output", limits)
    return Response(
        outputs,
        model=_optional_text(document, "model_name"),
        version=_optional_text(document, "model_version"),
        id=_optional_text(document, "id"),
        parameters=_parameters(document),
        output_parameters=output_parameters,
    )


def _decode(
    body: Buffer, headers: Mapping[str, str], role: str, limits: Limits
) -> tuple[dict[str, Any], dict[str, Array], dict[str, Parameters]]:
    data, budget = decompressed(body, headers, limits), Budget(limits)
    if (position := json_length(headers)) is None:
        position = len(data)
    elif position == 0:
        raise UnsupportedError(f"{JSON_LENGTH} is 0: only its model knows a bare input's type")
    elif position > len(data):
        raise MalformedError(f"{JSON_LENGTH} is {position:,}, but the body has {len(data):,} bytes")
    document = json_data.parse_object(data[:position], budget)
    arrays: dict[str, Array] = {}
    all_parameters: dict[str, Parameters] = {}
    for name, entry in named(_entries(document, f"{role}s", required=True), role):
        with located(f"{role} {brief(name)}"):
            parameters = _parameters(entry)
            size = parameters.pop(_SIZE, None)
            arrays[name], used = _tensor(entry, size, data[position:], budget)
        position += used
        if parameters:
            all_parameters[name] = parameters
    if position < len(data):
        raise MalformedError(f"{len(data) - position:,} bytes of the body belong to no {role}")
    return document, arrays, all_parameters


def _tensor(
    entry: dict[str, Any], size: object, rest: memoryview, budget: Budget
) -> tuple[Array, int]:
    """Return the array for `entry`, and how many bytes of `rest` it took."""
    datatype, shape = tensors.declared(entry, budget.limits)
    budget.spend_on_tensor()
    values = entry.get("data")
    if size is None:
        if values is None:
            raise MalformedError(f"it has neither 'data' nor the parameter {_SIZE!r}")
        return json_data.from_list(values, datatype, shape, budget), 0
    if values not in (None, []):
        raise MalformedError(f"it has both 'data' and the parameter {_SIZE!r}")
    if type(size) is not int or size < 0:
        raise MalformedError(f"{_SIZE} must be a whole number, not {brief(size)}")
    if size > len(rest):
        raise MalformedError(f"{_SIZE} is {size:,}, but the body has {len(rest):,} bytes left")
    return tensors.from_raw(rest[:size], datatype, shape, budget), size


def _entries(document: dict[str, Any], key: str, *, required: bool) -> list[dict[str, Any]]:
    if (entries := document.get(key)) is None:
        if required:
            raise MalformedError(f"the JSON has no {key!r}")
        return []
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise MalformedError(f"{key!r} must be a list of objects, not {brief(entries)}")
    return entries


def _parameters(owner: dict[str, Any]) -> dict[str, Parameter]:
    # Servers built on pydantic write null for whatever is unset.
    if (found := owner.get("parameters")) is None:
        return {}
    if not isinstance(found, dict):
        raise MalformedError(f"'parameters' must be an object, not {brief(found)}")
    return checked_parameters({key: value for key, value in found.items() if value is not None})


def _parameters_entry(parameters: Parameters) -> dict[str, Any]:
    return {"parameters": checked_parameters(parameters)} if parameters else {}


def _optional_text(document: dict[str, Any], key: str) -> str:
    return "" if document.get(key) is None else text(document[key], repr(key))
