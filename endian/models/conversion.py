"""Write a model in another form: `.onnx`, `.ort`, the other byte order, or without bfloat16."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from endian.core.byteorder import ByteOrder, is_foreign
from endian.core.errors import MalformedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage.check import CheckReport, check
from endian.models.damage.hazards import GRID_TYPES, GRIDS, NEIGHBOURS, SPARSE, Hazard
from endian.progress import count_text
from endian.serialization.files.external import StrPath
from endian.serialization.formats import Format, detect, map_source
from endian.serialization.model_set import check_output
from endian.serialization.reader import open_model, write_reordered

if TYPE_CHECKING:
    from onnx import ModelProto

_FORMATS = {"onnx": Format.ONNX, "ort": Format.ORT}
# These are about how the input is stored, which a conversion changes.
_FIXED_BY_CONVERTING = ("mixed-shards", GRIDS.fault)
_SETTLE_NEIGHBOURS = (
    "if it was saved on s390x, first run `endian repair FILE -o OUT --suspect neighbours`. "
    "Then, or otherwise, add --force, since the copy would no longer show this doubt"
)


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    written: list[Path]
    """The files that were written. There are none if the output would be wrong on s390x."""
    faults: list[Hazard]
    """What is known to make the output wrong on s390x."""
    hazards: list[Hazard]
    """Warnings, such as of suspect tensors or of metadata that was dropped."""
    notes: list[str] = field(default_factory=list)
    """What was done, beyond copying."""

    @property
    def ok(self) -> bool:
        return bool(self.written)

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "files": [str(path) for path in self.written],
            "faults": [hazard.as_json() for hazard in self.faults],
            "warnings": [hazard.as_json() for hazard in self.hazards],
            "notes": self.notes,
        }


@dataclass(frozen=True, kw_only=True)
class LoweredModel(Conversion):
    """The result of `lower_bf16_file`."""

    lowered: bool
    """Whether the model had any bfloat16, and was written without it."""
    to: str

    def as_json(self) -> dict[str, Any]:
        return {"lowered": self.lowered, "to": self.to, **super().as_json()}


def convert(
    source: StrPath,
    out: StrPath,
    *,
    to: Literal["onnx", "ort"] | None = None,
    byteorder: ByteOrder | None = None,
    densify: bool = False,
    external_data: bool | None = None,
    casts: bool = True,
    force: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Conversion:
    """Convert between `.onnx` and `.ort`, or with `byteorder` a GGUF model to that byte order.

    Nothing is written that is known to be wrong on s390x, unless `force` is set. The report's `ok`
    says whether the output was written.
    """
    out = Path(out)
    if byteorder is not None:
        if to or densify or not casts or external_data is not None:
            raise MalformedError(
                "--byteorder keeps the format, and cannot go with the options for ONNX"
            )
        return _change_order(source, out, byteorder, force, limits)
    # Importing onnx takes longer than changing a small model's byte order.
    from endian.serialization.model_files import load_model, save_model, source_files
    from endian.serialization.onnx.sparse_tensor import densify as make_dense
    from endian.serialization.ort.float16_casts import cast_around_float16

    file = map_source(source)
    with located(str(source)):
        if (found := detect(file)).record.write_reordered:
            raise MalformedError(f"{found.noun} is converted with --byteorder big or little")
    model = load_model(file, limits=limits)
    if (target := _FORMATS.get(to or out.suffix.lower().removeprefix("."))) is None:
        raise MalformedError(f"{out}: the formats are .onnx and .ort: choose with --to")
    inputs = source_files(model, source, limits)
    notes = check_output(out, inputs, force=force)
    faults, hazards = _obstacles(
        check(source, limits=limits),
        stays_sparse=not densify,
        hides_writer=target is Format.ORT or bool(external_data),
    )
    if faults and not force:
        return Conversion([], faults, hazards)
    with located(str(source)):
        if densify:
            notes.append(_made_dense(make_dense(model, source, limits=limits)))
        if target is Format.ORT and (
            dropped := tuple(dict.fromkeys(_metadata_lost_in_ort(model, limits)))
        ):
            text = "the ORT format cannot hold some of the metadata, which is dropped"
            hazards.append(Hazard("dropped-metadata", dropped, text, "keep the .onnx file for it"))
        if target is Format.ORT and casts and (count := cast_around_float16(model, limits)):
            nodes = count_text(count, "float16 node")
            notes.append(f"put Casts around {nodes}, so that the CPU runs it")
        written = save_model(
            model,
            out,
            source=source,
            inputs=inputs,
            to=target,
            external=external_data,
            casts=False,
            limits=limits,
        )
    return Conversion(written, faults, hazards, notes)


def lower_bf16_file(
    source: StrPath,
    out: StrPath,
    *,
    to: Literal["float32", "float16"] = "float32",
    round_results: bool = True,
    force: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> LoweredModel:
    """Do `lower_bf16` from file to file, streaming external data. `force` is as in `convert`."""
    from endian.models.bf16.lower import lowering_to, save_lowered
    from endian.serialization.model_files import load_model, source_files
    from endian.serialization.onnx.sparse_tensor import densify

    lowering = lowering_to(to, round_results=round_results)
    model = load_model(source, limits=limits)
    inputs = source_files(model, source, limits)
    notes = check_output(Path(out), inputs, force=force)
    faults, hazards = _obstacles(check(source, limits=limits), hides_writer=True)
    if faults and not force:
        return LoweredModel([], faults, hazards, lowered=False, to=to)
    with located(str(source)):
        if count := densify(model, source, limits=limits):
            notes.append(_made_dense(count))
    flushed, written = save_lowered(
        model, out, lowering, source=source, inputs=inputs, limits=limits
    )
    if flushed:
        text = f"float16 flushes {sum(flushed.values()):,} of the weights' values to zero"
        hazards.append(Hazard("float16-flush", tuple(flushed), text, "lower to float32"))
    return LoweredModel(written, faults, hazards, notes, lowered=flushed is not None, to=to)


def _change_order(
    source: StrPath, out: Path, order: ByteOrder, force: bool, limits: Limits
) -> Conversion:
    is_foreign(order)  # This raises for anything but "big" and "little".
    with open_model(source, limits=limits) as model:
        faults, hazards = list[Hazard](), list[Hazard]()
        if model.format.record.write_reordered and model.path:
            faults, hazards = _obstacles(check(model.path, limits=limits))
        grids = tuple(key for key, tensor in model.items() if tensor.type in GRID_TYPES)
        if grids and order == "big":
            faults.append(replace(GRIDS, tensors=grids))
        if faults and not force:
            return Conversion([], faults, hazards)
        notes = check_output(out, [Path(source)], force=force)
        if model.byteorder == order:
            notes.append(f"{source} is {order}-endian already")
        return Conversion(write_reordered(model, order, out), faults, hazards, notes)


def _made_dense(count: int) -> str:
    return f"made {count_text(count, 'sparse tensor')} dense"


def _obstacles(
    report: CheckReport, *, stays_sparse: bool = False, hides_writer: bool = False
) -> tuple[list[Hazard], list[Hazard]]:
    """Return the faults that make any copy of the input wrong on s390x, and the warnings.

    If the copy `hides_writer`, tensors that are suspect only because of the input's writer would
    pass every later check. So they count as a fault.
    """
    faults, warnings = [], []
    if damaged := tuple(finding.name for finding in report.damaged):
        text = f"{report.file} has tensors with byte-order damage"
        faults.append(Hazard("damaged", damaged, text, "first run `endian repair`", is_damage=True))
    for hazard in report.hazards:
        if hazard.is_damage or (hazard.fault == SPARSE.fault and stays_sparse):
            faults.append(hazard)
        elif hazard.fault == NEIGHBOURS.fault and hides_writer:
            faults.append(replace(hazard, way_round=_SETTLE_NEIGHBOURS))
        elif hazard.fault not in (SPARSE.fault, *_FIXED_BY_CONVERTING):
            warnings.append(hazard)
    return faults, warnings


def _metadata_lost_in_ort(model: "ModelProto", limits: Limits) -> Iterator[str]:
    """Yield the fields that `model` uses, and that the ORT format has no place for."""
    from endian.serialization.onnx.traversal import all_graphs

    if getattr(model, "configuration", None):
        yield "ModelProto.configuration"
    for graph in all_graphs(model, limits):
        values = (*graph.input, *graph.output, *graph.value_info)
        for part in (graph, *graph.node, *graph.initializer, *values):
            for name in "metadata_props", "quantization_annotation", "device_configurations":
                if getattr(part, name, None):
                    yield f"{type(part).__name__}.{name}"
        if any(value.doc_string for value in graph.value_info):
            yield "ValueInfoProto.doc_string"
