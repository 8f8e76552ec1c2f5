"""What the installed operator schemas say about types, in one form for every version of onnx."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import onnx
from onnx.defs import SchemaError

from endian.core.errors import HostError
from endian.models.installed_runtime import load_runtime
from endian.serialization.onnx.opsets import type_name


class Parameter(NamedTuple):
    """A formal input or output."""

    name: str
    constraint: str
    allowed: frozenset[str]
    shared: bool
    """Whether all values under this constraint have one type."""


@dataclass(frozen=True, eq=False)
class Signature:
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    schema: onnx.defs.OpSchema | None
    """None for an operator that only onnxruntime defines."""


@lru_cache(maxsize=4096)
def signature(domain: str, op_type: str, opset: int | None) -> Signature | None:
    """The operator's schema at `opset`: onnx's, or else onnxruntime's if that is installed."""
    if opset is None:
        return None
    try:
        schema = onnx.defs.get_schema(op_type, opset, domain)
    except (SchemaError, TypeError):
        if domain and not domain.startswith("com.microsoft"):
            return None
        known = [s for s in _runtime_schemas().get((domain, op_type), ()) if s[0] <= opset]
        return signature_of(max(known, key=lambda s: s[0])[1], None) if known else None
    return signature_of(schema, schema)


def signature_of(source: Any, schema: onnx.defs.OpSchema | None) -> Signature:
    allowed = {c.type_param_str: frozenset(c.allowed_type_strs) for c in source.type_constraints}

    def parameter(formal: Any) -> Parameter:
        name = type_name(formal)
        shared = (
            formal.is_homogeneous if hasattr(formal, "is_homogeneous") else formal.isHomogeneous
        )
        return Parameter(formal.name, name, allowed.get(name, frozenset([name])), shared)

    inputs, outputs = (tuple(map(parameter, side)) for side in (source.inputs, source.outputs))
    return Signature(inputs, outputs, schema)


@cache
def _runtime_schemas() -> dict[tuple[str, str], list[tuple[int, Any]]]:
    try:
        bindings = load_runtime().capi.onnxruntime_pybind11_state
    except HostError:
        return {}
    found: dict[tuple[str, str], list[tuple[int, Any]]] = {}
    for schema in getattr(bindings, "get_all_operator_schema", list)():
        found.setdefault((schema.domain, schema.name), []).append((schema.since_version, schema))
    return found
