"""The element types that a parsed model uses."""

from onnx import ModelProto, TypeProto

from endian.core.limits import Limits
from endian.serialization.onnx.traversal import all_attributes, all_graphs, all_tensors

# The integer attributes that hold an element type's id. Schemas do not mark them.
TYPE_ATTRIBUTES = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype"}
    | {"stash_type", "precision", "softmax_precision"}
)


def held_type(declared: TypeProto) -> "TypeProto.Tensor | TypeProto.SparseTensor":
    """Return the type of the tensors in a value, however deep in containers they sit."""
    while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        container = getattr(declared, kind)
        declared = container.value_type if kind == "map_type" else container.elem_type
    return declared.sparse_tensor_type if kind == "sparse_tensor_type" else declared.tensor_type


def mentioned_types(model: ModelProto, limits: Limits) -> set[int]:
    """Quickly find the element types that `model` uses. The result may include a few more."""
    found = {tensor.data_type for tensor in all_tensors(model, limits)}
    for graph in all_graphs(model, limits):
        values = (*graph.input, *graph.output, *graph.value_info)
        found.update(held_type(value.type).elem_type for value in values)
    attributes = list(all_attributes(model, limits))
    # Through a reference, any of a function's attributes may end up as a type.
    any_name = any(each.ref_attr_name and each.name in TYPE_ATTRIBUTES for each in attributes)
    found.update(each.i for each in attributes if any_name or each.name in TYPE_ATTRIBUTES)
    found.update(held_type(each.tp).elem_type for each in attributes if each.HasField("tp"))
    return found
