"""Draw or read the inputs for a run, and read the outputs that they should give."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, NodeProto, OptionalProto, SequenceProto, ValueInfoProto

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.core.shapes import checked_shape
from endian.core.types import Array, ElementType
from endian.serialization import open_model, to_array
from endian.serialization.formats import Format
from endian.serialization.onnx.traversal import initializer_names, is_constant, subgraphs

DEFAULT_DIMENSION = 2


@dataclass(frozen=True)
class InputOptions:
    path: Path | None = None
    seed: int = 0
    dimensions: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.path and (self.seed or self.dimensions):
            raise MalformedError("a seed and dimensions are for drawn inputs, and not given ones")
        for number in self.seed, *self.dimensions.values():
            if not isinstance(number, int) or number < 0:
                raise MalformedError(f"a seed or a dimension is a whole number, not {number!r}")


@dataclass(frozen=True)
class DataSet:
    origin: str
    inputs: dict[str, Array]
    expected: dict[str, Array] = field(default_factory=dict)


def data_sets(graph: GraphProto, options: InputOptions, limits: Limits) -> list[DataSet]:
    if options.path:
        return given_sets(graph, options.path, limits)
    inputs = seeded_inputs(graph, options.seed, options.dimensions, limits)
    return [DataSet(f"seed {options.seed}", inputs)]


def seeded_inputs(
    graph: GraphProto, seed: int, dimensions: Mapping[str, int], limits: Limits
) -> dict[str, Array]:
    """Draw each input. `dimensions` sizes dynamic dimensions by name, and the rest by "*"."""
    required = _required(graph)
    named = {dim.dim_param for value in required for dim in value.type.tensor_type.shape.dim}
    if unknown := sorted(set(dimensions) - named - {"*"}):
        known = ", ".join(map(repr, sorted(named - {""}))) or "none"
        raise MalformedError(f"no input has the dimension {unknown[0]!r}; they have {known}")
    generator = np.random.default_rng(seed)
    default = dimensions.get("*", DEFAULT_DIMENSION)
    made, bounds = {}, index_bounds(graph)
    for value in required:
        with located(f"input {value.name!r}"):
            element = _element(value)
            dims = [
                dim.dim_value
                if dim.HasField("dim_value") and dim.dim_value >= 0
                else dimensions.get(dim.dim_param, default)
                for dim in value.type.tensor_type.shape.dim
            ]
            shape = checked_shape(dims, element, limits)
            limits.check("max_dense_bytes", 8 * prod(shape), "the memory in bytes to draw it")
            drawn = _draw(generator, element, prod(shape), bounds.get(value.name))
            made[value.name] = drawn.reshape(shape)
    return made


def given_sets(graph: GraphProto, path: Path, limits: Limits) -> list[DataSet]:
    """Read an `.npz` or `.npy` file, a `test_data_set` folder, or a folder of those."""
    if not path.is_dir():
        with open_model(path, limits=limits) as file:
            arrays = {name: tensor.numpy() for name, tensor in file.items()}
        if list(arrays) == ["arr_0"] and len(required := _required(graph)) == 1:
            arrays = {required[0].name: arrays["arr_0"]}
        with located(str(path)):
            return [DataSet(str(path), _matched(graph, arrays))]
    folders = sorted(each for each in path.glob("test_data_set*") if each.is_dir()) or [path]
    return [_read_data_set(graph, folder, limits) for folder in folders]


def _required(graph: GraphProto) -> list[ValueInfoProto]:
    stored = initializer_names(graph)
    return [value for value in graph.input if value.name not in stored]


def _element(value: ValueInfoProto) -> ElementType:
    if (kind := value.type.WhichOneof("value")) != "tensor_type":
        raise UnsupportedError(f"only tensors can be fed, and this is of {kind or 'no type'}")
    return ElementType.of(value.type.tensor_type.elem_type)


def _draw(
    generator: np.random.Generator, element: ElementType, count: int, bound: int | None
) -> Array:
    if bound and element.kind in ("int", "uint") and element.bits >= 8:
        bound = min(bound, int(np.iinfo(element.dtype).max) + 1)
        indices = generator.integers(0, bound, count)
        indices[:1] = bound - 1
        return indices.astype(element.dtype)
    if element.kind in ("float", "complex"):
        return generator.uniform(0.125, 1, count).astype(element.dtype)
    if element.bits == 8 and element is not ElementType.BOOL:
        return generator.integers(0, 256, count, np.uint8).view(element.dtype)
    # Other wide integers are mostly masks and lengths, for which only 0 and 1 are sure to be valid.
    numbers = generator.integers(0, 2, count)
    numbers[:1] = 1
    return numbers.astype(str if element is ElementType.STRING else element.dtype)


def _read_data_set(graph: GraphProto, folder: Path, limits: Limits) -> DataSet:
    required, inputs, expected = _required(graph), {}, {}
    with located(str(folder)):
        for place, path in _numbered(folder, "input"):
            name, array = _read_tensor(path, limits)
            if place < len(required) and all(name != each.name for each in graph.input):
                name = required[place].name
            inputs[name] = array
        for place, path in _numbered(folder, "output"):
            if place >= len(graph.output):
                raise MalformedError(f"the model has no output for {path.name}")
            output = graph.output[place]
            if output.type.WhichOneof("value") in ("tensor_type", None):
                name, array = _read_tensor(path, limits)
                is_named = any(name == each.name for each in graph.output)
                expected[name if is_named else output.name] = array
            else:
                expected |= _read_members(output, path, limits)
        return DataSet(str(folder), _matched(graph, inputs), expected)


def _numbered(folder: Path, role: str) -> Iterator[tuple[int, Path]]:
    for path in sorted(folder.iterdir()):
        if match := re.fullmatch(rf"{role}_([0-9]+)\.pb", path.name, re.IGNORECASE):
            yield int(match[1]), path


def _read_tensor(path: Path, limits: Limits) -> tuple[str, Array]:
    with open_model(path, limits=limits) as file:
        if file.format is not Format.TENSOR:
            raise MalformedError(f"{path.name} is {file.format.noun}, not a tensor")
        ((name, tensor),) = file.items()
        return name, tensor.numpy()


def _read_members(output: ValueInfoProto, path: Path, limits: Limits) -> dict[str, Array]:
    """Read the tensors of a sequence or an optional, named as in a run. Maps are skipped."""
    kind, tensors = output.type.WhichOneof("value"), {}
    try:
        sequence = SequenceProto.FromString(path.read_bytes() if kind == "sequence_type" else b"")
        if kind == "optional_type":
            optional = OptionalProto.FromString(path.read_bytes())
            sequence = optional.sequence_value
            if optional.HasField("tensor_value"):
                tensors[output.name] = optional.tensor_value
    except DecodeError as error:
        raise MalformedError(f"{path.name} is not of {kind}: {error}") from None
    tensors |= {f"{output.name}[{at}]": each for at, each in enumerate(sequence.tensor_values)}
    return {name: to_array(each, path.parent, limits=limits) for name, each in tensors.items()}


def _matched(graph: GraphProto, arrays: dict[str, Array]) -> dict[str, Array]:
    declared = {value.name: value for value in graph.input}
    if missing := [value.name for value in _required(graph) if value.name not in arrays]:
        raise MalformedError(f"it has no value for the input {missing[0]!r}; it has {list(arrays)}")
    for name, array in arrays.items():
        if name not in declared:
            raise MalformedError(f"the model has no input {name!r}; it has {list(declared)}")
        with located(f"input {name!r}"):
            element = _element(declared[name])
            # NumPy saves ml_dtypes' narrow types as plain bytes.
            if array.dtype == np.uint8 and element.bits <= 8 and element.dtype.isbuiltin != 1:
                arrays[name] = array.view(element.dtype)
            elif (found := ElementType.of(array.dtype)) is not element:
                raise MalformedError(f"the model takes {element}, but this is {found}")
    return arrays


# These move the values of their first input, and Concat those of all its inputs.
_MOVERS = frozenset(
    """Cast Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Expand Tile Gather
    Concat""".split()  # noqa: SIM905
)
_KEEP_SHAPE = frozenset(["Cast", "Identity", "DequantizeLinear"])
# For each operator, the positions of an input of indices and of the table that it indexes.
_LOOKUPS = {
    "Gather": [(1, 0)],
    "GatherElements": [(1, 0)],
    "GatherBlockQuantized": [(1, 0)],
    "ScatterElements": [(1, 0)],
    "EmbedLayerNormalization": [(0, 2), (1, 4)],
    "QEmbedLayerNormalization": [(0, 2), (1, 4)],
}


def index_bounds(graph: GraphProto) -> dict[str, int]:
    """Find the inputs that index tables of known size, and return the smallest size for each."""
    sources = {value.name: {value.name} for value in graph.input}
    shapes: dict[str, list[int]] = {}
    bounds: dict[str, int] = {}
    for node in _nodes(graph, shapes):
        axis = next((each.i for each in node.attribute if each.name in ("axis", "gather_axis")), 0)
        for indices, table in _LOOKUPS.get(node.op_type, ()):
            if max(indices, table) >= len(node.input):
                continue
            shape = shapes.get(node.input[table], [])
            size = shape[axis] if -len(shape) <= axis < len(shape) else 0
            for name in sources.get(node.input[indices], ()):
                bounds[name] = min(size, bounds.get(name, size))
        if node.op_type in _MOVERS:
            moved = node.input if node.op_type == "Concat" else node.input[:1]
            origins = {source for name in moved for source in sources.get(name, ())}
            sources.update(dict.fromkeys(node.output, origins))
        if node.op_type in _KEEP_SHAPE and node.input and node.input[0] in shapes:
            shapes.update(dict.fromkeys(node.output, shapes[node.input[0]]))
    return {name: size for name, size in bounds.items() if size > 0}


def _nodes(graph: GraphProto, shapes: dict[str, list[int]]) -> Iterator[NodeProto]:
    """Yield the nodes of `graph` and its subgraphs, and add their declared shapes to `shapes`."""
    for value in (*graph.input, *graph.value_info):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    shapes.update((tensor.name, list(tensor.dims)) for tensor in graph.initializer)
    shapes.update((each.values.name, list(each.dims)) for each in graph.sparse_initializer)
    for node in graph.node:
        if is_constant(node) and node.attribute:
            attribute = node.attribute[0]
            dims = attribute.t.dims or attribute.sparse_tensor.dims or [len(attribute.floats)]
            shapes.update((name, list(dims)) for name in node.output)
        yield node
        for inner in subgraphs(node.attribute):
            yield from _nodes(inner, shapes)
