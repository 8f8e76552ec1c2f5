"""Look up opsets and operator schemas, in ways that work with every version of onnx."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeVar

import onnx
from onnx import OperatorSetIdProto
from onnx.defs import OpSchema

from endian.serialization.onnx.domains import plain_domain

Opsets: TypeAlias = dict[str, int]
_T = TypeVar("_T")


def type_name(parameter: OpSchema.FormalParameter) -> str:
    """Return a formal parameter's type constraint or type, which onnx 1.12 calls `typeStr`."""
    return str(getattr(parameter, "type_str", None) or parameter.typeStr)  # type: ignore[attr-defined]


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> Opsets:
    return {plain_domain(each.domain): each.version for each in imports}


def newest_opset(domain: str = "") -> int:
    """Return the newest opset of `domain`, or 0 if the installed onnx does not know it."""
    return int(onnx.defs.C.schema_version_map().get(domain, (0, 0))[1])


def parameter_at(parameters: Sequence[_T], index: int) -> _T | None:
    """Return the formal parameter for an argument. The last one may be variadic."""
    return parameters[min(index, len(parameters) - 1)] if parameters else None
