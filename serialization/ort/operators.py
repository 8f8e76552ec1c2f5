"""Operator schemas, and the table with which onnxruntime matches nodes to kernels."""

import onnx
from onnx import ModelProto, NodeProto
from onnx.defs import OpSchema, SchemaError

from endian.core.errors import MalformedError, UnsupportedError
from endian.serialization.onnx.domains import plain_domain
from endian.serialization.onnx.opsets import newest_opset, opsets_of, type_name
from endian.serialization.onnx.traversal import node_label
from endian.serialization.ort.writing import FlatbufferWriter


class Operators:
    """The schemas that one model's nodes use."""

    def __init__(self, model: ModelProto) -> None:
        self.opsets = opsets_of(model.opset_import)
        self._used: dict[tuple[str, str], OpSchema] = {}

    def schema(self, node: NodeProto) -> OpSchema:
        key = plain_domain(node.domain), node.op_type
        if key not in self._used:
            self._used[key] = self._find(node, key[0])
        return self._used[key]

    def write_resolver(self, writer: FlatbufferWriter) -> int:
        """Write which inputs and outputs each type constraint covers, sorted by name."""
        by_id = {f"{s.domain}:{s.name}:{s.since_version}": s for s in self._used.values()}
        operators = []
        for identifier, schema in sorted(by_id.items()):
            constraints = {each.type_param_str for each in schema.type_constraints}
            uses: dict[str, list[int]] = {}
            for is_output, parameters in enumerate((schema.inputs, schema.outputs)):
                for index, parameter in enumerate(parameters):
                    name = type_name(parameter)
                    argument = writer.table("Argument", is_output=is_output, index=index)
                    key = name if name in constraints else parameter.name
                    uses.setdefault(key, []).append(argument)
            types = [writer.table("TypeUse", name=n, arguments=uses[n]) for n in sorted(uses)]
            operators.append(writer.table("Operator", id=identifier, types=types))
        return writer.table("Resolver", operators=operators)

    def _find(self, node: NodeProto, domain: str) -> OpSchema:
        shown = domain or "ai.onnx"
        if (version := self.opsets.get(domain)) is None:
            raise MalformedError(
                f"{node_label(node)} is of {shown!r}, an opset that is not imported"
            )
        if 0 < (newest := newest_opset(domain)) < version:
            raise UnsupportedError(
                f"the model uses opset {version} of {shown}, but onnx {onnx.__version__} has "
                f"schemas only up to {newest}: upgrade onnx"
            )
        try:
            return onnx.defs.get_schema(node.op_type, version, domain)
        except (SchemaError, TypeError):
            raise UnsupportedError(
                f"{node_label(node)}: onnx {onnx.__version__} has no schema for "
                f"{shown}.{node.op_type} at opset {version}"
            ) from None


def check_node(node: NodeProto, schema: OpSchema) -> None:
    """Check what onnx's C++ type inference takes for granted. Extra attributes are allowed."""
    for what, names, least, most in (
        ("inputs", node.input, schema.min_input, schema.max_input),
        ("outputs", node.output, schema.min_output, schema.max_output),
    ):
        if not least <= len(names) <= most:
            bound = f"at least {least}" if len(names) < least else f"at most {most}"
            raise MalformedError(f"{node_label(node)} has {len(names)} {what}, but takes {bound}")
    given = {attribute.name: attribute.type for attribute in node.attribute}
    for name, formal in schema.attributes.items():
        wanted = int(formal.type)  # type: ignore[call-overload]
        if (formal.required or name in given) and given.get(name) != wanted:
            kind = onnx.AttributeProto.AttributeType.Name(wanted)
            raise MalformedError(f"{node_label(node)} needs its attribute {name!r}, of type {kind}")


def input_counts(node: NodeProto, schema: OpSchema) -> list[int]:
    """Return how many of `node`'s inputs each formal input takes. The last takes the rest."""
    formal, given = len(schema.inputs), len(node.input)
    if not formal:
        return []
    return [int(index < given) for index in range(formal - 1)] + [max(given - formal + 1, 0)]
