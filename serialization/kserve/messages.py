"""Inference requests and responses, whichever protocol carries them, and the checks they share."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np

from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import Array

# About what a JSON value, a BYTES element or a protobuf field takes in memory.
OBJECT_BYTES = 64
# Each tensor costs more than an empty array takes, which bounds the time too.
_TENSOR_BYTES = 4096


class Budget:
    """Bounds the memory that decoding a message takes, since two bytes can make a Python object."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        # A lowered limit is meant for bodies, and should not refuse a small one for its commas.
        if self._spent > DEFAULT_LIMITS.max_request_bytes:
            self.limits.check("max_request_bytes", self._spent, "the message's decoded size")

    def spend_on_tensor(self) -> None:
        self.spend(_TENSOR_BYTES)


Parameter: TypeAlias = bool | int | float | str
Parameters: TypeAlias = Mapping[str, Parameter]

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 200, 2


@dataclass(frozen=True, eq=False)
class Request:
    """An inference request, with its input arrays by name. Empty `outputs` asks for all outputs.

    `model` and `version` travel in a gRPC message; over HTTP they are part of the URL.
    """

    inputs: Mapping[str, Array]
    _: KW_ONLY
    outputs: Sequence[str] = ()
    model: str = ""
    version: str = ""
    id: str = ""
    parameters: Parameters = field(default_factory=dict)
    input_parameters: Mapping[str, Parameters] = field(default_factory=dict)
    output_parameters: Mapping[str, Parameters] = field(default_factory=dict)

    def wants_binary(self, output: str) -> bool:
        """Return whether an HTTP response should hold `output` as binary data, and not JSON."""
        default = self.parameters.get("binary_data_output", False)
        wanted = self.output_parameters.get(output, {}).get("binary_data", default)
        if not isinstance(wanted, bool):
            raise MalformedError(
                f"binary_data and binary_data_output are true or false, not {brief(wanted)}"
            )
        return wanted


@dataclass(frozen=True, eq=False)
class Response:
    """An inference response, with its output arrays by name."""

    outputs: Mapping[str, Array]
    _: KW_ONLY
    model: str = ""
    version: str = ""
    id: str = ""
    parameters: Parameters = field(default_factory=dict)
    output_parameters: Mapping[str, Parameters] = field(default_factory=dict)


def tensors_of(message: Request | Response) -> tuple[str, list[tuple[str, Any, Parameters]]]:
    """Return "input" or "output", and the name, values and parameters of each such tensor."""
    if isinstance(message, Request):
        role, arrays, parameters = "input", message.inputs, message.input_parameters
    else:
        role, arrays, parameters = "output", message.outputs, message.output_parameters
    if not isinstance(arrays, Mapping):
        raise MalformedError(f"the {role}s must map names to arrays, not be {brief(arrays)}")
    return role, [
        (text(name, f"an {role}'s name"), values, parameters.get(name, {}))
        for name, values in arrays.items()
    ]


def wanted_outputs(request: Request) -> list[tuple[str, Parameters]]:
    if isinstance(request.outputs, str):
        raise MalformedError(f"outputs is a list of names, not the string {request.outputs!r}")
    return [
        (text(name, "an output's name"), request.output_parameters.get(name, {}))
        for name in request.outputs
    ]


def named(entries: Iterable[dict[str, Any]], role: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each entry with its name, and refuse a name that is given twice."""
    seen = set()
    for entry in entries:
        name = text(entry.get("name"), f"an {role}'s name")
        if name in seen:
            raise MalformedError(f"the {role} {brief(name)} is given twice")
        seen.add(name)
        yield name, entry


def checked_parameters(parameters: Mapping[str, object]) -> dict[str, Parameter]:
    checked: dict[str, Parameter] = {}
    for key, value in parameters.items():
        what = f"the parameter {brief(text(key, 'a parameter name'))}"
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise MalformedError(f"{what} does not fit 64 bits")
        if not isinstance(value, bool | int | float | str):
            raise MalformedError(f"{what} is {brief(value)}, not a string, number or boolean")
        checked[key] = text(value, what) if isinstance(value, str) else value
    return checked


def text(value: object, what: str) -> str:
    """Return `value`, after checking that it is a string that both JSON and protobuf can carry."""
    if not isinstance(value, str):
        found = "missing" if value is None else f"{brief(value)}, not a string"
        raise MalformedError(f"{what} is {found}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise MalformedError(f"{what} has no UTF-8 form: {error.reason}") from None
    return value


def brief(value: object) -> str:
    """Shorten `value` for an error message, since it comes from a peer and may be of any size."""
    return _SHORT.repr(value)
