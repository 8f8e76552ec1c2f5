"""Find every tensor in an ORT model, checkpoint or adapter, without reading any data."""

from functools import partial
from math import prod

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.core.shapes import checked_shape
from endian.core.types import ElementType
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.keys import Catalogue, node_key_part
from endian.serialization.onnx.domains import ML_DOMAIN
from endian.serialization.onnx.typed_fields import TypedData
from endian.serialization.ort.reading import Flatbuffer, Table
from endian.serialization.ort.tables import ADAPTER_VERSION, CHECKPOINT_VERSION, MODEL_VERSION
from endian.serialization.record import FileIndex
from endian.serialization.stored import DenseData, Entry, ExternalData, RawData


def index_ort(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    index = TensorTables(file, limits)
    index.graph(model_table(file, limits).required("graph"), None, 0)
    return FileIndex(index.catalogue.keyed(), partial(_metadata, file, limits))


def _metadata(file: Mapped, limits: Limits) -> dict[str, str]:
    return {pair["key"]: pair["value"] for pair in model_table(file, limits)["metadata"]}


def index_checkpoint(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    root = Flatbuffer(file, limits).root("Checkpoint")
    _check_version("checkpoint", str(root["version"]), CHECKPOINT_VERSION)
    index = TensorTables(file, limits, files)
    if module := root["module"]:
        for tensor in module["trainable"] + module["frozen"]:
            entry = index.entry(tensor, tensor["name"])
            if module["is_nominal"] and not entry.shape:  # A name and a type, with no data.
                entry.shape = entry.values.shape = (0,)
            index.catalogue.add(entry, initializer=True)
    path = index.catalogue.path
    for optimizer in root["optimizers"]:
        for state in optimizer["states"]:
            parent = path(optimizer["name"], state["parameter"])
            for tensor in state["momentums"]:
                index.add(tensor, path(parent, tensor["name"]))
    return FileIndex(index.catalogue.keyed())


def index_adapter(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    root = Flatbuffer(file, limits).root("Adapter")
    _check_version("adapter format", str(root["format_version"]), ADAPTER_VERSION)
    catalogue = Catalogue(len(file), limits)
    for parameter in root["parameters"]:
        name = parameter["name"]
        with located(f"tensor {name!r}"):
            element = ElementType.of(parameter["type"])
            shape = checked_shape(parameter["dims"], element, limits)
            start, end = parameter["raw"] or (0, 0)
        file.touch(end - start)
        data = RawData(element, shape, file, (start, end))
        catalogue.add(Entry(name, shape, data), initializer=True)
    versions = {name: root[name] for name in ("adapter_version", "model_version")}
    return FileIndex(catalogue.keyed(), versions.copy)


def model_table(file: Mapped, limits: Limits) -> Table:
    root = Flatbuffer(file, limits).root("Session")
    version = root["version"]
    # The first files gave onnxruntime's own version in place of the format's.
    _check_version("ORT format", "1" if version == "1.4.0" else version, MODEL_VERSION)
    return root.required("model")


def _check_version(what: str, version: str, newest: int) -> None:
    if version not in map(str, range(1, newest + 1)):
        raise UnsupportedError(f"its {what} version is {version!r}, but endian reads 1 to {newest}")


class TensorTables:
    """Turns Tensor and Sparse tables into entries. Only checkpoints have external `files`."""

    def __init__(self, file: Mapped, limits: Limits, files: ExternalFiles | None = None) -> None:
        self._file, self._limits, self._files = file, limits, files
        self.catalogue = Catalogue(len(file), limits)

    def graph(self, graph: Table, parent: str | None, depth: int) -> None:
        self._limits.check("max_depth", depth, "the nesting of subgraphs")
        path = self.catalogue.path
        for tensor in graph["initializers"]:
            self.add(tensor, path(parent, tensor["name"]), initializer=parent is None)
        for sparse in graph["sparse_initializers"]:
            name = sparse.required("values")["name"]
            self.add(sparse, path(parent, name), initializer=parent is None)
        for node in graph["nodes"]:
            step, is_ml = None, node["domain"] == ML_DOMAIN
            for attribute in node["attributes"]:
                if not ((members := _members(attribute)) or is_ml):
                    continue
                if step is None:
                    part = node_key_part(node["outputs"], node["name"], node["op_type"])
                    step = path(parent, part)
                if is_ml:
                    self._number_list(attribute, path(step, attribute["name"]))
                for suffix, member in members:
                    key = path(step, attribute["name"] + suffix)
                    if member.kind == "Graph":
                        self.graph(member, key, depth + 1)
                    else:
                        self.add(member, key)

    def _number_list(self, attribute: Table, path: str) -> None:
        for field, element in ("floats", ElementType.FLOAT), ("ints", ElementType.INT64):
            start, end = attribute.span(field, element.swap_width)
            if count := (end - start) // element.swap_width:
                data = RawData(element, (count,), self._file, (start, end))
                self.catalogue.add(Entry(path, data.shape, data, is_list=True), initializer=False)

    def add(self, table: Table, path: str, *, initializer: bool = False) -> None:
        self.catalogue.add(self.entry(table, path), initializer=initializer)

    def entry(self, table: Table, path: str) -> Entry:
        with located(f"tensor {path!r}"):
            if table.kind == "Tensor":
                data = self._dense(table)
                return Entry(path, data.shape, data)
            values, indices = (self._dense(table.required(part)) for part in ("values", "indices"))
            shape = checked_shape(table["dims"], values.element, self._limits)
            return Entry(path, shape, values, True, indices)

    def _dense(self, tensor: Table) -> DenseData:
        element = ElementType.of(tensor["type"])
        shape = checked_shape(tensor["dims"], element, self._limits)
        if element is ElementType.STRING:
            return TypedData(element, shape, self._file, tensor["strings"])
        raw, offset = tensor["raw"], tensor["external_offset"]
        if raw is not None or offset < 0:
            start, end = raw or (0, 0)
            self._file.touch(end - start)
            return RawData(element, shape, self._file, (start, end))
        if self._files is None:
            raise MalformedError("it has an external offset, which only a checkpoint may")
        name = self._files.model_name("its data is in a file named after the checkpoint")
        entries = {
            "location": f"{name}.data",
            "offset": str(offset),
            "length": str(element.nbytes(prod(shape))),
        }
        return ExternalData(element, shape, self._files, entries)


def _members(attribute: Table) -> list[tuple[str, Table]]:
    """Return the tensors and graphs that `attribute` holds, each with its suffix to the key."""
    members = []
    for one, many in (("t", "tensors"), ("g", "graphs")):
        if table := attribute[one]:
            members.append(("", table))
        members.extend((f"[{index}]", table) for index, table in enumerate(attribute[many]))
    return members
