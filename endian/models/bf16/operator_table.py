"""Which of the installed onnx's operators take bfloat16, and since which opset."""

from typing import NamedTuple

import onnx

from endian.core.errors import UnsupportedError
from endian.models.bf16.schemas import signature_of
from endian.models.bf16.value_types import has_bf16
from endian.serialization.onnx.opsets import newest_opset


class Operator(NamedTuple):
    """A row of the operator table."""

    name: str
    version: int
    parameters: list[str]
    """The inputs and outputs that take bfloat16."""
    since: int | None
    """The first opset at which any does, which may be a later one."""


def operator_table(opset: int) -> list[Operator]:
    """Every operator of the default domain at `opset`, by name."""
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
