"""Find every tensor in an ONNX file by walking its wire format, without reading any data.

It follows protobuf's rules: a repeated number may come packed or not, the last of a scalar wins,
a message that is given twice is merged, and a field of the wrong wire type is unknown.
A node that cannot hold a tensor is passed over, and so is not checked for damage.
"""

from endian.core.blocks import StoredType
from endian.core.codec import as_bytes
from endian.core.errors import EndianError, MalformedError, UnsupportedError, locate
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.core.types import ElementType
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Bytes, Mapped
from endian.serialization.keys import Catalogue, node_key_part
from endian.serialization.onnx import tags, typed_fields
from endian.serialization.onnx.domains import ML_DOMAIN
from endian.serialization.onnx.typed_fields import TypedData
from endian.serialization.protobuf import wire
from endian.serialization.protobuf.varints import count_varints
from endian.serialization.protobuf.wire import Field, Span, fields, merged_fields, spans_of, text_of
from endian.serialization.stored import DenseData, Entry, ExternalData, RawData

_TRAINING_GRAPHS = {
    "initialization": tags.TRAINING_INITIALIZATION,
    "algorithm": tags.TRAINING_ALGORITHM,
}
# For each field of an attribute that holds one tensor or graph, the field that holds a list.
_LISTS = {
    tags.ATTRIBUTE_TENSOR: tags.ATTRIBUTE_TENSORS,
    tags.ATTRIBUTE_SPARSE: tags.ATTRIBUTE_SPARSES,
    tags.ATTRIBUTE_GRAPH: tags.ATTRIBUTE_GRAPHS,
}
_HOLDERS = frozenset([*_LISTS, *_LISTS.values()])
_NUMBER_LISTS = {ElementType.FLOAT: tags.ATTRIBUTE_FLOATS, ElementType.INT64: tags.ATTRIBUTE_INTS}

_NAME_BYTE, _ATTRIBUTE_BYTE = bytes([tags.TENSOR_NAME]), bytes([tags.NODE_ATTRIBUTE])
# How an attribute starts if its tag is written longer than it needs to be.
_PADDED_ATTRIBUTE = tags.NODE_ATTRIBUTE | 128
_SHORT_HEAD, _SHORT_TAIL, _SHORT_NODE = 64, 128, 4096

_WIRE_TYPES = {"float_data": wire.FIXED32, "double_data": wire.FIXED64, "string_data": wire.LENGTH}
# The two tags of each typed field: packed, and not.
_TYPED_TAGS = {
    field: (wire.tag(number, wire.LENGTH), wire.tag(number, _WIRE_TYPES.get(field, wire.VARINT)))
    for field, (number, _) in typed_fields.FIELDS.items()
}


def index_model(file: Mapped, files: ExternalFiles, limits: Limits) -> dict[str, Entry]:
    walker = _Walker(file, files, limits)
    walker.model()
    return walker.catalogue.keyed()


def index_tensor(file: Mapped, files: ExternalFiles, limits: Limits) -> dict[str, Entry]:
    walker = _Walker(file, files, limits)
    walker.initializer(0, len(file), None)
    return walker.catalogue.keyed()


def string_entries(data: Bytes, spans: list[Span]) -> dict[str, str]:
    """Read the keys and values of `external_data` or `metadata_props`."""
    pairs = (fields(data, *span) for span in spans)
    return {text_of(data, p, tags.ENTRY_KEY): text_of(data, p, tags.ENTRY_VALUE) for p in pairs}


class _Walker:
    def __init__(self, file: Mapped, files: ExternalFiles, limits: Limits) -> None:
        self.file, self.data, self.files, self.limits = file, file.data, files, limits
        self.catalogue = Catalogue(len(file), limits)
        self.path = self.catalogue.path
        # Models repeat a few shapes and attributes thousands of times, so each is parsed once.
        self.plain_tails = {b""}
        self.shapes: dict[tuple[int, ...], tuple[ElementType, Shape]] = {}
        self.heads: dict[bytes, tuple[StoredType, Shape]] = {}

    def model(self) -> None:
        found = fields(self.data, 0, len(self.file))
        self.graph(spans_of(found, tags.MODEL_GRAPH), None, 0)
        for index, span in enumerate(spans_of(found, tags.MODEL_TRAINING)):
            info = fields(self.data, *span)
            for step, key in _TRAINING_GRAPHS.items():
                self.graph(spans_of(info, key), f"training_info[{index}]::{step}", 0)
        for span in spans_of(found, tags.MODEL_FUNCTION):
            function = fields(self.data, *span)
            name = text_of(self.data, function, tags.FUNCTION_NAME)
            for attribute in spans_of(function, tags.FUNCTION_ATTRIBUTE):
                self.attribute(fields(self.data, *attribute), name, 0)
            self.nodes(function, tags.FUNCTION_NODE, name, 0)

    def graph(self, spans: list[Span], path: str | None, depth: int) -> None:
        self.limits.check("max_depth", depth, "the nesting of subgraphs")
        found = merged_fields(self.data, spans, self.file.touch)
        for start, end in spans_of(found, tags.GRAPH_INITIALIZER):
            self.initializer(start, end, path)
        for start, end in spans_of(found, tags.GRAPH_SPARSE):
            self.sparse_initializer(start, end, path)
        self.nodes(found, tags.GRAPH_NODE, path, depth)

    def nodes(self, found: list[Field], wanted: int, parent: str | None, depth: int) -> None:
        """Index the tensors in a graph's nodes.

        Most nodes have none, and many are alike. So the bytes from the first possible attribute on,
        called the tail, are remembered once they are known to hold no tensor.
        """
        data, plain_tails = self.data, self.plain_tails
        for key, start, end in found:
            if key != wanted:
                continue
            if end - start > _SHORT_NODE or _PADDED_ATTRIBUTE in (node := bytes(data[start:end])):
                self.node(start, end, parent, depth)
            elif (tail := node.partition(_ATTRIBUTE_BYTE)[2]) not in plain_tails:
                plain = self.node(start, end, parent, depth)
                # If each such byte starts a plain attribute, no reading of the tail finds a tensor.
                if plain == node.count(_ATTRIBUTE_BYTE) and len(tail) <= _SHORT_TAIL:
                    plain_tails.add(tail)

    def node(self, start: int, end: int, parent: str | None, depth: int) -> int:
        """Index a node. Return how many of its attributes hold neither a tensor nor a graph."""
        found = fields(self.data, start, end)
        path, plain = None, 0
        is_ml = text_of(self.data, found, tags.NODE_DOMAIN) == ML_DOMAIN
        for span in spans_of(found, tags.NODE_ATTRIBUTE):
            attribute = fields(self.data, *span)
            if not is_ml and _HOLDERS.isdisjoint([key for key, _, _ in attribute]):
                plain += 1
                continue
            if path is None:
                outputs = wire.texts_of(self.data, found, tags.NODE_OUTPUT)
                name = text_of(self.data, found, tags.NODE_NAME)
                op_type = text_of(self.data, found, tags.NODE_OP_TYPE)
                path = self.path(parent, node_key_part(outputs, name, op_type))
            self.attribute(attribute, path, depth)
            if is_ml:
                self.number_list(attribute, path)
        return plain

    def number_list(self, found: list[Field], parent: str) -> None:
        for element, wanted in _NUMBER_LISTS.items():
            if not (spans := [(start, end) for key, start, end in found if key in wanted]):
                continue
            pieces = as_bytes(b"".join([self.data[start:end] for start, end in spans]))
            count = pieces.size // 4 if element is ElementType.FLOAT else count_varints(pieces)
            path = self.path(parent, text_of(self.data, found, tags.ATTRIBUTE_NAME))
            data = TypedData(element, (count,), self.file, spans)
            self.catalogue.add(Entry(path, data.shape, data, is_list=True), initializer=False)

    def attribute(self, found: list[Field], parent: str, depth: int) -> None:
        name = text_of(self.data, found, tags.ATTRIBUTE_NAME)
        for kind, many in _LISTS.items():
            if spans := spans_of(found, kind):
                self.member(kind, spans, self.path(parent, name), depth)
            for index, span in enumerate(spans_of(found, many)):
                self.member(kind, [span], self.path(parent, f"{name}[{index}]"), depth)

    def member(self, kind: int, spans: list[Span], path: str, depth: int) -> None:
        if kind == tags.ATTRIBUTE_GRAPH:
            self.graph(spans, path, depth + 1)
        else:
            found = merged_fields(self.data, spans, self.file.touch)
            self.catalogue.add(self.entry(kind, spans, found, path), initializer=False)

    def initializer(self, start: int, end: int, parent: str | None) -> None:
        """Index an initializer.

        Exporters write the dimensions and the type, called the head, and then the name and the raw
        data. A head that was seen before is not parsed again.
        """
        head = bytes(self.data[start : min(end, start + _SHORT_HEAD)]).partition(_NAME_BYTE)[0]
        rest = start + len(head)
        if (declared := self.heads.get(head)) and (usual := self.name_and_raw_data(rest, end)):
            name, span = usual
            data = RawData(*declared, self.file, span)
            entry = Entry(self.path(parent, name), data.shape, data)
        else:
            found = fields(self.data, start, end, self.file.touch)
            name = text_of(self.data, found, tags.TENSOR_NAME)
            entry = self.entry(
                tags.ATTRIBUTE_TENSOR, [(start, end)], found, self.path(parent, name)
            )
            # The byte that ended the head must be a tag, and not part of a dimension.
            is_head = any(field_end == rest for _, _, field_end in found)
            if is_head and self.name_and_raw_data(rest, end) and isinstance(entry.values, RawData):
                self.heads[head] = entry.values.element, entry.shape
        self.catalogue.add(entry, initializer=parent is None)

    def name_and_raw_data(self, start: int, end: int) -> tuple[str, Span] | None:
        """Read a name and raw data, or return None unless the span holds just those two fields."""
        data = self.data
        try:
            size, first = wire.varint(data, start + 1)
            last = first + size
            if data[start] != tags.TENSOR_NAME or data[last] != tags.TENSOR_RAW_DATA:
                return None
            size, raw = wire.varint(data, last + 1)
        except (IndexError, MalformedError):
            return None
        if not 0 < size == end - raw:
            return None
        if size >= wire.JUMP:
            self.file.touch()
        return str(data[first:last], "utf-8", "surrogateescape"), (raw, end)

    def sparse_initializer(self, start: int, end: int, parent: str | None) -> None:
        found = fields(self.data, start, end, self.file.touch)
        values = merged_fields(self.data, spans_of(found, tags.SPARSE_VALUES))
        path = self.path(parent, text_of(self.data, values, tags.TENSOR_NAME))
        entry = self.entry(tags.ATTRIBUTE_SPARSE, [(start, end)], found, path)
        self.catalogue.add(entry, initializer=parent is None)

    def entry(self, kind: int, spans: list[Span], found: list[Field], path: str) -> Entry:
        try:
            if kind == tags.ATTRIBUTE_TENSOR:
                data = self.dense(spans, found)
                return Entry(path, data.shape, data)
            spans = spans_of(found, tags.SPARSE_VALUES)
            values = self.dense(spans, merged_fields(self.data, spans))
            spans = spans_of(found, tags.SPARSE_INDICES)
            indices = self.dense(spans, merged_fields(self.data, spans)) if spans else None
            shape = checked_shape(self.dims(found, tags.SPARSE_DIMS), values.element, self.limits)
            return Entry(path, shape, values, True, indices)
        except EndianError as error:
            locate(error, f"tensor {path!r}")
            raise

    def dense(self, message: list[Span], found: list[Field]) -> DenseData:
        type_id, raw, external = 0, None, False
        for key, start, end in found:
            if key == tags.TENSOR_DATA_TYPE:
                type_id = wire.signed(wire.varint(self.data, start)[0], 32)
            elif key == tags.TENSOR_RAW_DATA:
                raw = start, end
            elif key == tags.TENSOR_DATA_LOCATION:
                location = wire.signed(wire.varint(self.data, start)[0], 32)
                if location in (0, 1):  # Protobuf sets an unknown enum value aside.
                    external = location == 1
            elif key == tags.TENSOR_SEGMENT:
                raise UnsupportedError("it is a segment of a larger tensor")
        declared = (type_id, *self.dims(found, tags.TENSOR_DIMS))
        if declared not in self.shapes:
            element = ElementType.of(type_id)
            self.shapes[declared] = element, checked_shape(declared[1:], element, self.limits)
        element, shape = self.shapes[declared]
        if external:
            entries = string_entries(self.data, spans_of(found, tags.TENSOR_EXTERNAL_DATA))
            return ExternalData(element, shape, self.files, entries, message)
        if raw is not None and raw[0] < raw[1]:  # An empty raw_data gives way to the typed field.
            return RawData(element, shape, self.file, raw)
        wanted = _TYPED_TAGS[element.field]
        spans = [(start, end) for key, start, end in found if key in wanted]
        if raw is not None and not spans and element is not ElementType.STRING:
            return RawData(element, shape, self.file, raw)
        return TypedData(element, shape, self.file, spans)

    def dims(self, found: list[Field], wanted: tuple[int, int]) -> list[int]:
        dims = []
        for key, position, end in found:
            if key not in wanted:
                continue
            if position < end and self.data[end - 1] > 127:
                raise MalformedError("the last of its dimensions is cut short")
            while position < end:
                value, position = wire.varint(self.data, position)
                dims.append(value if value < 1 << 63 else wire.signed(value, 64))
                if len(dims) > self.limits.max_rank:
                    self.limits.check("max_rank", len(dims), "the rank, counted so far,")
        return dims
