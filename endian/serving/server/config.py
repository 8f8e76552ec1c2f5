"""What a Triton `config.pbtxt` says about calling its model."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.shapes import Shape
from endian.serialization.kserve.messages import brief
from endian.serialization.kserve.schema import CONFIG_TYPES
from endian.serving.server import pbtxt
from endian.serving.server.pbtxt import Fields

PLATFORM, BACKEND = "onnxruntime_onnx", "onnxruntime"

_DATATYPES = {config: datatype for datatype, config in CONFIG_TYPES.items()}
_READ = (
    *("name", "platform", "backend", "max_batch_size", "input", "output"),
    *("version_policy", "default_model_filename"),
)
# These change what a model computes. Fields that only tune Triton are ignored.
_REFUSED = ("sequence_batching", "ensemble_scheduling", "batch_input", "batch_output")
_TENSOR_READ = ("name", "data_type", "dims", "reshape", "optional")


@dataclass(frozen=True)
class TensorSpec:
    """A model's input or output. -1 is any size; shapes leave out the batch dimension."""

    name: str
    datatype: str
    dims: Shape
    reshape: Shape | None = None
    """The shape that the model itself takes or gives, if that is not `dims`."""
    optional: bool = False
    any_rank: bool = False

    def as_config(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": self.name, "data_type": CONFIG_TYPES[self.datatype]}
        entry["dims"] = list(self.dims)
        if self.reshape is not None:
            entry["reshape"] = {"shape": list(self.reshape)}
        return entry


@dataclass(frozen=True)
class Config:
    """A model's configuration. Whatever it leaves out comes from the model."""

    name: str = ""
    max_batch_size: int = 0
    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    filename: str = "model.onnx"
    latest: int | None = 1
    """How many of the newest versions are served; None for all."""
    specific: tuple[int, ...] = ()

    def served_versions(self, present: Collection[int]) -> list[int]:
        if missing := set(self.specific) - set(present):
            raise MalformedError(f"version_policy asks for {min(missing)}, which has no folder")
        return sorted(set(self.specific) or sorted(present, reverse=True)[: self.latest])


def parse_config(data: bytes) -> Config:
    try:
        fields = pbtxt.parse(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise MalformedError(f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    _refuse_typos(fields, _READ)
    for key, expected in ("platform", PLATFORM), ("backend", BACKEND):
        if (found := _scalar(fields, key)) not in ("", expected):
            raise UnsupportedError(f"its {key} is {brief(found)}; only {expected!r} is served")
    if refused := [key for key in _REFUSED if key in fields]:
        raise UnsupportedError(f"{refused[0]} is not supported")
    policy = _message(fields, "version_policy") or {}
    latest = _integers(_message(policy, "latest") or {}, "num_versions", 1)
    return Config(
        name=_scalar(fields, "name"),
        max_batch_size=_integer("max_batch_size", _scalar(fields, "max_batch_size") or "0", 0),
        inputs=_tensors(fields, "input"),
        outputs=_tensors(fields, "output"),
        filename=_scalar(fields, "default_model_filename") or "model.onnx",
        latest=None if "all" in policy else max(latest, default=1),
        specific=_integers(_message(policy, "specific") or {}, "versions", 0),
    )


def _tensors(fields: Fields, role: str) -> tuple[TensorSpec, ...]:
    specs: dict[str, TensorSpec] = {}
    for entry in fields.get(role, []):
        if isinstance(entry, str) or not (name := _scalar(entry, "name")):
            raise MalformedError(f"each {role} needs a name, a data_type and dims, in braces")
        with located(f"{role} {brief(name)}"):
            if name in specs:
                raise MalformedError("it is given twice")
            specs[name] = _tensor(name, entry)
    return tuple(specs.values())


def _tensor(name: str, entry: Fields) -> TensorSpec:
    _refuse_typos(entry, _TENSOR_READ)
    if (data_type := _scalar(entry, "data_type")) not in _DATATYPES:
        raise MalformedError(f"data_type is {brief(data_type)}, none of {', '.join(_DATATYPES)}")
    dims, reshape = _integers(entry, "dims", -1), None
    if (given := _message(entry, "reshape")) is not None:
        reshape = _integers(given, "shape", -1)
        if _runs(dims) != _runs(reshape):
            raise MalformedError(f"dims {list(dims)} cannot be reshaped to {list(reshape)}")
    optional = _scalar(entry, "optional") in ("true", "True", "t", "1")
    return TensorSpec(name, _DATATYPES[data_type], dims, reshape, optional)


def _runs(dims: Shape) -> list[int]:
    """Return the number of elements before, between and after the dimensions of any size."""
    runs = [1]
    for dim in dims:
        if dim == -1:
            runs.append(1)
        else:
            runs[-1] *= dim
    return runs


def _refuse_typos(fields: Fields, known: tuple[str, ...]) -> None:
    for key in fields.keys() - {*known, *_REFUSED}:
        if close := get_close_matches(key.lower(), known, 1, 0.82):
            raise MalformedError(f"there is no field {brief(key)}; did you mean {close[0]!r}?")


def _single(fields: Fields, key: str) -> "str | Fields | None":
    values = fields.get(key, [])
    if len(values) > 1:
        raise MalformedError(f"{key} is given twice")
    return values[0] if values else None


def _scalar(fields: Fields, key: str) -> str:
    if isinstance(value := _single(fields, key), dict):
        raise MalformedError(f"{key} takes a value, not braces")
    return value or ""


def _message(fields: Fields, key: str) -> Fields | None:
    if isinstance(value := _single(fields, key), str):
        raise MalformedError(f"{key} takes braces, not {brief(value)}")
    return value


def _integers(fields: Fields, key: str, least: int) -> tuple[int, ...]:
    return tuple(_integer(key, value, least) for value in fields.get(key, []))


def _integer(key: str, value: "str | Fields", least: int) -> int:
    try:
        if isinstance(value, str) and least <= (number := int(value, 0)) < 2**31:
            return number
    except ValueError:
        pass
    raise MalformedError(f"{key} takes whole numbers from {least}, not {brief(value)}")
