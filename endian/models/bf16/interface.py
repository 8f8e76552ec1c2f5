"""The boundary between a model's bfloat16 inputs and outputs, and an inside of another type."""

from onnx import GraphProto, ModelProto, TensorProto

from endian.core.limits import Limits
from endian.models.bf16.casts import CastWriter
from endian.models.bf16.inference import Inference
from endian.models.bf16.steps import Body
from endian.models.bf16.value_types import BF16, BFLOAT16, ValueType, from_proto, has_bf16, retype
from endian.serialization.onnx.dataflow import defined_names
from endian.serialization.onnx.names import Names
from endian.serialization.onnx.traversal import initializer_names


class Interface:
    """Gives each bfloat16 input and output a twin for the inside, and casts between the two."""

    def __init__(self, main: Body, names: Names, *, keep: bool) -> None:
        assert isinstance(main.proto, GraphProto)
        self._main, self._graph = main, main.proto
        inputs = {value.name: from_proto(value.type) for value in self._graph.input}
        outputs = {v.name: t for v, t in zip(self._graph.output, main.outputs, strict=True)}
        types: dict[str, ValueType] = inputs | outputs if keep else {}
        self.names = set(types)
        self.has_containers = any(has_bf16(each) and each != BF16 for each in types.values())
        """Whether a sequence or optional of bfloat16 crosses it. No operator can cast those."""
        self._twins = {n: names.fresh(n, "inner") for n, each in types.items() if each == BF16}
        weights = initializer_names(self._graph)
        self.given = {name for name in self._twins if name in inputs or name in weights}
        """The values that exist as bfloat16 before any node runs."""
        self._owed = {twin: name for name, twin in self._twins.items() if name not in self.given}
        self._results = set(self._owed)
        self._read: set[str] = set()

    def enter(self, writer: CastWriter, inner_type: int, *, shield: bool = False) -> None:
        """Point the inside at the twins, and cast the inputs that it reads."""
        self._rename(self._main, self._twins)
        for name, twin in self._twins.items():
            if name in self.given and twin in self._read:
                writer.cast(name, inner_type, twin)
                if shield:
                    writer.shield()

    def claim(self, twin: str) -> str | None:
        """The output that `twin` stands for, if any. The caller must then produce it."""
        return self._owed.pop(twin, None)

    def is_needed(self, name: str) -> bool:
        """False for the twin of an output that no node reads."""
        return name not in self._results or name in self._read

    def leave(self, writer: CastWriter, outer_type: int = BFLOAT16) -> None:
        for twin, name in self._owed.items():
            writer.cast(twin, outer_type, name)

    def _rename(self, body: Body, twins: dict[str, str]) -> None:
        for step in body.steps:
            for index, name in enumerate(step.node.input):
                if name in twins:
                    step.node.input[index] = twins[name]
                    self._read.add(twins[name])
            for _, inner in step.subgraphs:
                if inner.touches:
                    self._rename_within(inner, twins)
            for index, name in enumerate(step.node.output):
                if name in twins:
                    step.node.output[index] = twins[name]

    def _rename_within(self, body: Body, twins: dict[str, str]) -> None:
        graph = body.proto
        assert isinstance(graph, GraphProto)
        own = defined_names(graph)
        if any(name in twins for name in own):
            twins = {name: twin for name, twin in twins.items() if name not in own}
        self._rename(body, twins)
        for value in (*graph.output, *graph.value_info):
            if value.name in twins:
                value.name = twins[value.name]
                self._read.add(value.name)


def widen_interface(model: ModelProto, limits: Limits) -> bool:
    """Make the bfloat16 inputs and outputs float32, in place, and leave the inside as it is.

    False, with the model unchanged, if Casts alone cannot do that.
    """
    inference = Inference(model, limits)
    graph, main, names = model.graph, inference.main(), Names(inference.names)
    interface = Interface(main, names, keep=True)
    has_defaults = any(tensor.name in interface.given for tensor in graph.initializer)
    if interface.has_containers or has_defaults or "" not in main.opsets:
        return False
    writer = CastWriter(graph, names, main.opsets[""])
    interface.enter(writer, BFLOAT16)
    for step in main.steps:
        writer.place(step.node)
    interface.leave(writer, TensorProto.FLOAT)
    writer.finish()
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name in interface.names:
            retype(value.type, TensorProto.FLOAT)
    return True
