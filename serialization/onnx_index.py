"""Finding every tensor in an ONNX file by walking its wire format, without reading any data.

It follows protobuf's rules: a repeated number may come packed or not, the last of a scalar wins,
a message that is given twice is merged, and a field of the wrong wire type is unknown.
"""

import re
from collections.abc import Iterable

from endian.core.errors import EndianError, MalformedError, UnsupportedError, locate
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.core.types import ElementType
from endian.serialization import typed
from endian.serialization.external import ExternalFiles
from endian.serialization.keys import Catalogue, node_step
from endian.serialization.mapped import Mapped
from endian.serialization.stored import DenseData, Entry, ExternalData, RawData, TypedData
from endian.serialization.wire import (
    FIXED32,
    FIXED64,
    LENGTH,
    VARINT,
    Field,
    Span,
    fields,
    merged_fields,
    signed,
    spans_of,
    tag,
    varint,
)


def _messages(*numbers: int) -> list[int]:
    return [tag(number, LENGTH) for number in numbers]


MODEL_GRAPH, _MODEL_TRAINING, _MODEL_FUNCTION = _messages(7, 20, 25)
_TRAINING_GRAPHS = {"initialization": tag(1, LENGTH), "algorithm": tag(2, LENGTH)}
_FUNCTION_NAME, _FUNCTION_NODE, _FUNCTION_ATTRIBUTE = _messages(1, 7, 11)
_GRAPH_NODE, _GRAPH_INITIALIZER, _GRAPH_SPARSE = _messages(1, 5, 15)
_NODE_OUTPUT, _NODE_NAME, _NODE_OP_TYPE, _NODE_ATTRIBUTE = _messages(2, 3, 4, 5)
_ATTRIBUTE_NAME, _T, _G, _SPARSE, _TENSORS, _GRAPHS, _SPARSES = _messages(1, 5, 6, 22, 10, 11, 23)
_HOLDERS = frozenset([_T, _G, _SPARSE, _TENSORS, _GRAPHS, _SPARSES])
_SPARSE_VALUES, _SPARSE_INDICES = _messages(1, 2)
_SEGMENT, _NAME, _RAW_DATA, _EXTERNAL_DATA = _messages(3, 8, 9, 13)
TENSOR_DATA_TYPE, _DATA_LOCATION = tag(2, VARINT), tag(14, VARINT)
_KEY, _VALUE = _messages(1, 2)

# Most nodes have no attribute, and so neither of the bytes that can start an attribute's tag.
_may_have_attribute = re.compile(b"[%c%c]" % (_NODE_ATTRIBUTE, _NODE_ATTRIBUTE | 128)).search
_SHORT_ATTRIBUTE = 64


def _typed_tags(field: str) -> tuple[int, int]:
    number, entry = typed.FIELDS[field]
    unpacked = {"float": FIXED32 if entry.bits == 32 else FIXED64, "string": LENGTH}
    return tag(number, LENGTH), tag(number, unpacked.get(entry.kind, VARINT))


_TYPED_TAGS = {field: _typed_tags(field) for field in typed.FIELDS}


def index_model(file: Mapped, files: ExternalFiles, limits: Limits) -> dict[str, Entry]:
    walker = _Walker(file, files, limits)
    walker.model()
    return walker.catalogue.keyed()


def index_tensor(file: Mapped, files: ExternalFiles, limits: Limits) -> dict[str, Entry]:
    walker = _Walker(file, files, limits)
    walker.initializer(_T, [(0, len(file))], None)
    return walker.catalogue.keyed()


class _Walker:
    def __init__(self, file: Mapped, files: ExternalFiles, limits: Limits) -> None:
        self.file, self.data, self.files, self.limits = file, file.data, files, limits
        self.catalogue = Catalogue(len(file), limits)
        self.path = self.catalogue.path
        # Models repeat a few attributes and shapes thousands of times.
        self.plain_attributes: set[bytes] = set()
        self.shapes: dict[tuple[int, ...], tuple[ElementType, Shape]] = {}

    def model(self) -> None:
        found = fields(self.data, 0, len(self.file))
        self.graph(spans_of(found, MODEL_GRAPH), None, 0)
        for index, span in enumerate(spans_of(found, _MODEL_TRAINING)):
            info = fields(self.data, *span)
            for step, key in _TRAINING_GRAPHS.items():
                self.graph(spans_of(info, key), f"training_info[{index}]::{step}", 0)
        for span in spans_of(found, _MODEL_FUNCTION):
            function = fields(self.data, *span)
            name = self.text(function, _FUNCTION_NAME)
            for attribute in spans_of(function, _FUNCTION_ATTRIBUTE):
                self.attribute(fields(self.data, *attribute), name, 0)
            for start, end in spans_of(function, _FUNCTION_NODE):
                self.node(start, end, name, 0)

    def graph(self, spans: list[Span], path: str | None, depth: int) -> None:
        self.limits.check("max_depth", depth, "the nesting of subgraphs")
        found = merged_fields(self.data, spans, self.file.touch)
        for kind, wanted in ((_T, _GRAPH_INITIALIZER), (_SPARSE, _GRAPH_SPARSE)):
            for span in spans_of(found, wanted):
                self.initializer(kind, [span], path)
        for key, start, end in found:
            if key == _GRAPH_NODE and _may_have_attribute(self.data, start, end):
                self.node(start, end, path, depth)

    def node(self, start: int, end: int, parent: str | None, depth: int) -> None:
        found = fields(self.data, start, end)
        path = None
        for key, start, end in found:
            if key != _NODE_ATTRIBUTE:
                continue
            short = bytes(self.data[start:end]) if end - start < _SHORT_ATTRIBUTE else None
            if short in self.plain_attributes:
                continue
            attribute = fields(self.data, start, end)
            if _HOLDERS.isdisjoint([field[0] for field in attribute]):
                self.plain_attributes.add(short or b"")
                continue
            if path is None:
                output = self.text(reversed(found), _NODE_OUTPUT)
                names = self.text(found, _NODE_NAME), self.text(found, _NODE_OP_TYPE)
                path = self.path(parent, node_step(output, *names))
            self.attribute(attribute, path, depth)

    def attribute(self, found: list[Field], parent: str, depth: int) -> None:
        name = self.text(found, _ATTRIBUTE_NAME)
        for kind, many in ((_T, _TENSORS), (_SPARSE, _SPARSES), (_G, _GRAPHS)):
            if spans := spans_of(found, kind):
                self.member(kind, spans, self.path(parent, name), depth)
            for index, span in enumerate(spans_of(found, many)):
                self.member(kind, [span], self.path(parent, f"{name}[{index}]"), depth)

    def member(self, kind: int, spans: list[Span], path: str, depth: int) -> None:
        if kind == _G:
            self.graph(spans, path, depth + 1)
        else:
            found = merged_fields(self.data, spans, self.file.touch)
            self.catalogue.add(self.entry(kind, found, path), initializer=False)

    def initializer(self, kind: int, spans: list[Span], parent: str | None) -> None:
        found = named = merged_fields(self.data, spans, self.file.touch)
        if kind == _SPARSE:
            named = merged_fields(self.data, spans_of(found, _SPARSE_VALUES))
        entry = self.entry(kind, found, self.path(parent, self.text(named, _NAME)))
        self.catalogue.add(entry, initializer=parent is None)

    def entry(self, kind: int, found: list[Field], path: str) -> Entry:
        try:
            if kind == _T:
                data = self.dense(found)
                return Entry(path, data.shape, data)
            values = self.dense(merged_fields(self.data, spans_of(found, _SPARSE_VALUES)))
            spans = spans_of(found, _SPARSE_INDICES)
            indices = self.dense(merged_fields(self.data, spans)) if spans else None
            shape = checked_shape(self.dims(found, 3), values.element, self.limits)
            return Entry(path, shape, values, True, indices)
        except EndianError as error:
            locate(error, f"tensor {path!r}")
            raise

    def dense(self, found: list[Field]) -> DenseData:
        type_id, raw, external = 0, None, False
        for key, start, end in found:
            if key == TENSOR_DATA_TYPE:
                type_id = signed(varint(self.data, start)[0], 32)
            elif key == _RAW_DATA:
                raw = start, end
            elif key == _DATA_LOCATION:
                location = signed(varint(self.data, start)[0], 32)
                if location in (0, 1):  # Protobuf sets an unknown enum value aside.
                    external = location == 1
            elif key == _SEGMENT:
                raise UnsupportedError("it is a segment of a larger tensor")
        declared = (type_id, *self.dims(found, 1))
        if declared not in self.shapes:
            element = ElementType.of(type_id)
            self.shapes[declared] = element, checked_shape(declared[1:], element, self.limits)
        element, shape = self.shapes[declared]
        if external:
            pairs = [fields(self.data, *span) for span in spans_of(found, _EXTERNAL_DATA)]
            entries = {self.text(pair, _KEY): self.text(pair, _VALUE) for pair in pairs}
            return ExternalData(element, shape, self.files, entries)
        if raw is not None and raw[0] < raw[1]:
            return RawData(element, shape, self.file, raw)
        tags = _TYPED_TAGS[element.field]
        spans = [(start, end) for key, start, end in found if key in tags]
        if raw is not None and not spans and element is not ElementType.STRING:
            return RawData(element, shape, self.file, raw)
        return TypedData(element, shape, self.file, spans)

    def dims(self, found: list[Field], number: int) -> list[int]:
        dims = []
        tags = number << 3 | VARINT, number << 3 | LENGTH
        for key, position, end in found:
            if key not in tags:
                continue
            if position < end and self.data[end - 1] > 127:
                raise MalformedError("the last of its dimensions is cut short")
            while position < end:
                value, position = varint(self.data, position)
                dims.append(value if value < 1 << 63 else signed(value, 64))
                if len(dims) > self.limits.max_rank:
                    self.limits.check("max_rank", len(dims), "the rank, counted so far,")
        return dims

    def text(self, found: Iterable[Field], wanted: int) -> str:
        """The last such field. Bytes that are not UTF-8 are kept as surrogates."""
        first = last = 0
        for key, start, end in found:
            if key == wanted:
                first, last = start, end
        return str(self.data[first:last], "utf-8", "surrogateescape")
