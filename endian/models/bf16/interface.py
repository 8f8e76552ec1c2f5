"""Keep a model's inputs and outputs bfloat16 while its nodes compute in another type."""

from onnx import GraphProto, ModelProto, TensorProto

from endian.core.limits import Limits
from endian.models.bf16.casts import CastWriter
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.typed_nodes import TypedBody
from endian.models.bf16.value_types import BF16, BFLOAT16, ValueType, from_proto, has_bf16, retype
from endian.serialization.onnx.names import Names
from endian.serialization.onnx.traversal import defined_names, initializer_names


class Interface:
    """Gives each bfloat16 input and output an inner name, and casts between the two."""

    def __init__(self, main: TypedBody, names: Names, *, keep: bool) -> None:
        assert isinstance(main.proto, GraphProto)
        self._main, self._graph = main, main.proto
        inputs = {value.name: from_proto(value.type) for value in self._graph.input}
        outputs = {v.name: t for v, t in zip(self._graph.output, main.outputs, strict=True)}
        types: dict[str, ValueType] = inputs | outputs if keep else {}
        self.names = set(types)
        self.has_containers = any(has_bf16(each) and each != BF16 for each in types.values())
        """Whether a sequence or optional of bfloat16 crosses it. No operator can cast those."""
        self._inner_names = {
            n: names.fresh(n, "inner") for n, each in types.items() if each == BF16
        }
        weights = initializer_names(self._graph)
        self.given = {name for name in self._inner_names if name in inputs or name in weights}
        """The values that exist as bfloat16 before any node runs."""
        self._pending_outputs = {
            inner_name: name
            for name, inner_name in self._inner_names.items()
            if name not in self.given
        }
        self._results = set(self._pending_outputs)
        self._read: set[str] = set()

    def enter(self, writer: CastWriter, inner_type: int, *, prevent_fusion: bool = False) -> None:
        """Make the nodes use the inner names, and cast the inputs that they read."""
        self._rename(self._main, self._inner_names)
        for name, inner_name in self._inner_names.items():
            if name in self.given and inner_name in self._read:
                writer.cast(name, inner_type, inner_name)
                if prevent_fusion:
                    writer.prevent_fusion()

    def claim(self, inner_name: str) -> str | None:
        """Return the output that `inner_name` stands for, if any. The caller must produce it."""
        return self._pending_outputs.pop(inner_name, None)

    def is_needed(self, name: str) -> bool:
        """Return False for the inner name of an output that no node reads."""
        return name not in self._results or name in self._read

    def leave(self, writer: CastWriter, outer_type: int = BFLOAT16) -> None:
        for inner_name, name in self._pending_outputs.items():
            writer.cast(inner_name, outer_type, name)

    def _rename(self, body: TypedBody, inner_names: dict[str, str]) -> None:
        for typed in body.nodes:
            for index, name in enumerate(typed.node.input):
                if name in inner_names:
                    typed.node.input[index] = inner_names[name]
                    self._read.add(inner_names[name])
            for _, inner in typed.subgraphs:
                if inner.uses_bf16:
                    self._rename_within(inner, inner_names)
            for index, name in enumerate(typed.node.output):
                if name in inner_names:
                    typed.node.output[index] = inner_names[name]

    def _rename_within(self, body: TypedBody, inner_names: dict[str, str]) -> None:
        graph = body.proto
        assert isinstance(graph, GraphProto)
        own = defined_names(graph)
        inner_names = {name: inner for name, inner in inner_names.items() if name not in own}
        self._rename(body, inner_names)
        for value in (*graph.output, *graph.value_info):
            if value.name in inner_names:
                value.name = inner_names[value.name]
                self._read.add(value.name)


def widen_interface(model: ModelProto, limits: Limits) -> bool:
    """Make the bfloat16 inputs and outputs float32, in place, and leave the inside as it is.

    If Casts alone cannot do that, return False and leave the model unchanged.
    """
    inference = TypeInference(model, limits)
    graph, main, names = model.graph, inference.main(), Names(inference.names)
    interface = Interface(main, names, keep=True)
    has_defaults = any(tensor.name in interface.given for tensor in graph.initializer)
    if interface.has_containers or has_defaults or "" not in main.opsets:
        return False
    writer = CastWriter(graph, names, main.opsets[""])
    interface.enter(writer, BFLOAT16)
    for typed in main.nodes:
        writer.place(typed.node)
    interface.leave(writer, TensorProto.FLOAT)
    writer.finish()
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name in interface.names:
            retype(value.type, TensorProto.FLOAT)
    return True
