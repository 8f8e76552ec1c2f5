"""Look up which types each operator takes, in the installed onnx or onnxruntime."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import onnx
from onnx.defs import SchemaError

from endian.core.errors import HostError, UnsupportedError
from endian.models.bf16.value_types import has_bf16
from endian.models.installed_runtime import load_runtime
from endian.serialization.onnx.opsets import newest_opset, type_name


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
    """onnx's schema, or None for an operator that only onnxruntime defines."""


@lru_cache(maxsize=4096)
def signature(domain: str, op_type: str, opset: int | None) -> Signature | None:
    """Return the operator's schema at `opset`: onnx's, or else the installed onnxruntime's."""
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


class Operator(NamedTuple):
    """A row of the operator table."""

    name: str
    version: int
    parameters: list[str]
    """The inputs and outputs that take bfloat16."""
    since: int | None
    """The first opset at which any parameter takes bfloat16. It may be later than `version`."""


def operator_table(opset: int) -> list[Operator]:
    """Return every operator of the default domain at `opset`, by name."""
    if not 1 <= opset <= newest_opset():
        raise UnsupportedError(
            f"onnx {onnx.__version__} has opsets 1 to {newest_opset()}, and not {opset}"
        )
    history: dict[str, list[onnx.defs.OpSchema]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            history.setdefault(schema.name, []).append(schema)
    table = []
    for name, schemas in sorted(history.items()):
        taking = {schema.since_version: _taking_bf16(schema) for schema in schemas}
        present = [schema for schema in schemas if schema.since_version <= opset]
        current = max(present, key=lambda schema: schema.since_version, default=None)
        if current is not None and not current.deprecated:
            since = min((version for version, names in taking.items() if names), default=None)
            table.append(
                Operator(name, current.since_version, taking[current.since_version], since)
            )
    return table


def _taking_bf16(schema: onnx.defs.OpSchema) -> list[str]:
    found = signature_of(schema, schema)
    return [p.name for p in (*found.inputs, *found.outputs) if any(map(has_bf16, p.allowed))]
