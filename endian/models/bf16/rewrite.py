"""Rewrite a model's graphs so that a wider type stands in for bfloat16.

Every value keeps its name and changes its type, except the model's inputs and outputs. Those keep
both, and the nodes use a converted copy under a new name.
"""

from dataclasses import dataclass

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto, TypeProto

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.models.bf16.casts import FIRST_OPSET, CastWriter
from endian.models.bf16.folding import prevent_folding
from endian.models.bf16.functions import FunctionId, function_id
from endian.models.bf16.interface import Interface
from endian.models.bf16.operators import Treatment, is_exact, is_upcast, treatment
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.typed_nodes import TypedBody, TypedNode
from endian.models.bf16.value_types import BF16, BFLOAT16, names_bf16, retype
from endian.models.bf16.weights import WeightConverter, attribute_weights, graph_weights
from endian.serialization.onnx.domains import is_standard
from endian.serialization.onnx.names import Names


@dataclass(frozen=True, kw_only=True)
class Lowering:
    to: ElementType = ElementType.FLOAT
    round_results: bool = True
    keep_interface: bool = True
    """If false, inputs and outputs are widened too, and the caller converts their values."""


def rewrite(
    model: ModelProto, lowering: Lowering, converter: WeightConverter, limits: Limits
) -> dict[str, int] | None:
    """Lower `model` in place. Returns the converter's `flushed`, or None if it has no bfloat16."""
    inference = TypeInference(model, limits)
    if not (main := inference.main()).uses_bf16:
        return None
    if model.training_info:
        raise UnsupportedError("a model with training_info cannot be lowered")
    _Rewriter(model, main, inference, lowering, converter).run()
    converter.finish()
    if lowering.keep_interface:  # Otherwise `Session` runs it, and avoids this fault itself.
        prevent_folding(model, limits)
    return dict(converter.flushed)


class _Rewriter:
    def __init__(
        self,
        model: ModelProto,
        main: TypedBody,
        inference: TypeInference,
        lowering: Lowering,
        converter: WeightConverter,
    ) -> None:
        self._model, self._main, self._functions = model, main, inference.functions
        self._converter = converter
        self._wide = int(lowering.to)
        self._rounds = lowering.round_results and lowering.to is ElementType.FLOAT
        self._names = Names(inference.names)
        self._interface = Interface(main, self._names, keep=lowering.keep_interface)
        self._has_norms = {"ReduceMean", "Sqrt"} <= inference.names
        # Where results are rounded, that alone keeps a norm from being fused.
        self._prevents_fusion = self._has_norms and not self._rounds
        self._copies: dict[TypedBody, FunctionProto] = {}
        imports = [*model.opset_import, *(o for f in model.functions for o in f.opset_import)]
        standard = [each.version for each in imports if is_standard(each.domain)]
        self._opset = standard[0] if standard else FIRST_OPSET

    def run(self) -> None:
        graph, interface = self._model.graph, self._interface
        was_used = self._functions.reachable(graph.node) if self._model.functions else set()
        for typed in self._main.walk():  # Refuse nodes now, before they are renamed.
            if typed.signature is None or interface.has_containers:
                treatment(typed, self._wide, containers_stay=interface.has_containers)
        writer = CastWriter(graph, self._names, self._opset)
        for weight in graph_weights(graph):
            if weight.name in interface.given:
                self._converter.check(weight)
            else:
                self._converter.convert(weight)
        self._declare(graph, interface.names)
        interface.enter(writer, self._wide, prevent_fusion=self._prevents_fusion)
        for typed in self._main.nodes:
            self._lower_node(typed, writer)
        interface.leave(writer)
        writer.finish()
        self._import_standard_opset(self._model)
        if self._copies:
            self._replace_functions(was_used)

    def _body(self, body: TypedBody) -> None:
        proto = body.proto
        writer = CastWriter(proto, self._names, body.opsets.get("", self._opset))
        self._declare(proto, set())
        if isinstance(proto, GraphProto):
            for weight in graph_weights(proto):
                self._converter.convert(weight)
        for typed in body.nodes:
            self._lower_node(typed, writer)
        writer.finish()

    def _declare(self, proto: GraphProto | FunctionProto, kept: set[str]) -> None:
        values = [*getattr(proto, "value_info", ())]  # Functions have had it since onnx 1.16.
        if isinstance(proto, GraphProto):
            values += [*proto.input, *proto.output]
        for value in values:
            if value.name not in kept and self._widens(value.type):
                retype(value.type, self._wide)

    def _widens(self, declared: TypeProto) -> bool:
        is_tensor = declared.WhichOneof("value") in ("tensor_type", "sparse_tensor_type")
        return is_tensor or not self._interface.has_containers

    def _lower_node(self, typed: TypedNode, writer: CastWriter) -> None:
        match treatment(typed, self._wide, containers_stay=self._interface.has_containers):
            case Treatment.NONE:
                writer.place(typed.node)
            case Treatment.CALL:
                self._call(typed)
                writer.place(typed.node)
            case Treatment.CAST:
                self._cast(typed, writer)
            case Treatment.KEEP:
                self._keep(typed, writer)
            case Treatment.WIDEN:
                self._widen(typed, writer)

    def _widen(self, typed: TypedNode, writer: CastWriter) -> None:
        node = typed.node
        rounds = self._rounds and not is_exact(typed)
        for _, inner in typed.subgraphs:
            if inner.uses_bf16:
                self._body(inner)
        for attribute in node.attribute:
            if names_bf16(attribute):
                is_stash = attribute.name == "stash_type"  # A stash cannot be float16.
                attribute.i = TensorProto.FLOAT if is_stash else self._wide
                rounds |= is_stash and self._wide != TensorProto.FLOAT
            elif attribute.HasField("tp"):
                retype(attribute.tp, self._wide)
        for weight in attribute_weights(node):
            self._converter.convert(weight)
        if self._rounds and typed.operator == "Where" and node.input and typed.outputs == (BF16,):
            writer.where_with_signed_zeros(node)
        else:
            writer.place(node)
        if self._has_norms and is_upcast(typed):
            writer.prevent_fusion()
        for index, value_type in enumerate(typed.outputs):
            if rounds and value_type == BF16:
                name = node.output[index]
                node.output[index] = self._names.fresh(name, "unrounded")
                self._from_bf16(name, writer, source=node.output[index])

    def _cast(self, typed: TypedNode, writer: CastWriter) -> None:
        """Lower a Cast to bfloat16. It is always kept, because its purpose is to round."""
        node = typed.node
        writer.need_bf16_cast()
        if typed.op_type == "CastLike":
            node.op_type = "Cast"
            del node.input[1:]
            node.attribute.add(name="to", type=AttributeProto.INT, i=BFLOAT16)
        node.input[0] = writer.correctly_rounded(node.input[0], typed.inputs[0])
        writer.place(node)
        self._widen_outputs(typed, writer)

    def _keep(self, typed: TypedNode, writer: CastWriter) -> None:
        node = typed.node
        for index, value_type in enumerate(typed.inputs):
            if value_type == BF16:
                name = node.input[index]
                node.input[index] = writer.cast(name, BFLOAT16, self._names.fresh(name, "bf16"))
        writer.place(node)
        self._widen_outputs(typed, writer)

    def _widen_outputs(self, typed: TypedNode, writer: CastWriter) -> None:
        for index, value_type in enumerate(typed.outputs):
            if value_type == BF16:
                typed.node.output[index] = self._from_bf16(typed.node.output[index], writer)

    def _from_bf16(self, name: str, writer: CastWriter, source: str | None = None) -> str:
        """Produce the wide value `name` from a bfloat16 value, and return the latter's name.

        If `source` is given, the bfloat16 value is cast from it. Otherwise the caller produces it.
        """
        narrow = self._interface.claim(name) or self._names.fresh(name, "bf16")
        if source is not None:
            writer.cast(source, BFLOAT16, narrow)
        if self._interface.is_needed(name):
            writer.cast(narrow, self._wide, name)
            if self._prevents_fusion:
                writer.prevent_fusion()
        return narrow

    def _call(self, typed: TypedNode) -> None:
        """Call a lowered copy of the function, since other calls may pass it other types."""
        body = typed.callee
        assert body is not None and isinstance(body.proto, FunctionProto)
        if body not in self._copies:
            with self._converter.inline():
                self._body(body)
            body.proto.name = self._names.fresh(body.proto.name, "lowered")
            self._import_standard_opset(body.proto)
            self._copies[body] = body.proto
        typed.node.op_type = body.proto.name
        del typed.node.attribute[:]  # The copy has their values.

    def _import_standard_opset(self, proto: ModelProto | FunctionProto) -> None:
        if not any(is_standard(each.domain) for each in proto.opset_import):
            proto.opset_import.add(domain="", version=self._opset)

    def _replace_functions(self, was_used: set[FunctionId]) -> None:
        """Add the lowered copies, and drop the functions that are no longer called."""
        functions = self._model.functions
        users: list[GraphProto | FunctionProto] = [self._model.graph, *self._copies.values()]
        users += [function for function in functions if function_id(function) not in was_used]
        idle = was_used - self._functions.reachable(node for each in users for node in each.node)
        for index in reversed(range(len(functions))):
            if function_id(functions[index]) in idle:
                del functions[index]
        functions.extend(self._copies.values())
