"""The names that a model uses, and new ones that clash with none of them."""

from collections.abc import Iterable

from onnx import ModelProto

from endian.core.errors import MalformedError
from endian.core.limits import Limits
from endian.serialization.onnx.traversal import all_graphs, all_nodes, initializer_names


def names_in(model: ModelProto, limits: Limits) -> set[str]:
    """Collect every name of a value, node, operator, attribute or domain, in any scope."""
    names = {each.domain for each in model.opset_import}
    for graph in all_graphs(model, limits):
        names.update(value.name for value in (*graph.input, *graph.output, *graph.value_info))
        names.update(initializer_names(graph))
    for node in all_nodes(model, limits):
        names.update(node.input, node.output, (node.name, node.op_type, node.domain))
        names.update(attribute.name for attribute in node.attribute)
    for function in model.functions:
        names.update(function.input, function.output, (function.name, function.domain))
        names.update(each.domain for each in function.opset_import)
    # Protobuf gives such a name as bytes, and refuses to store it again.
    if broken := sorted(repr(name) for name in names if not isinstance(name, str)):
        raise MalformedError(f"the name {broken[0]} is not UTF-8")
    return names


class Names:
    """Makes names that are unique in the whole model, so that no scope can shadow one."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def fresh(self, base: str, suffix: str) -> str:
        name = wanted = f"{base}_{suffix}"
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name
