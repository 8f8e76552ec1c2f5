"""Open and copy everything at the path that a command was given: one model, or a folder of them."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from endian.core.errors import EndianError, MalformedError, UnsupportedError
from endian.core.limits import Limits
from endian.serialization.copying import (
    check_unclaimed,
    data_in_place,
    files_of,
    folders_for,
    write_edited,
)
from endian.serialization.files.external import LFS_POINTER, data_path
from endian.serialization.files.folders import allowed_folders, snapshot
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.output import atomic_outputs, check_targets, write_through
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.formats import Source, detect, map_source, model_in
from endian.serialization.reader import StoredModel, indexed_file
from endian.serialization.record import Edits
from endian.serialization.stored import StoredTensor

# A file with such a name is a model, so an error in it is an error of the folder.
_MODEL_NAME = re.compile(
    r"\.(onnx|ort|onnx_adapter|gguf|np[yz]|safetensors(\.index.*\.json)?)$", re.I
)
_WEIGHTS = re.compile(r"\.(bin|pt|pt2|pth|ckpt|pkl|pickle|joblib|h5|msgpack|tflite|pb)$", re.I)
# Binary files that hold no weights: tokenizers, pictures, sounds and bytecode.
_NO_WEIGHTS = re.compile(r"\.(model|spm|png|jpe?g|gif|webp|pdf|wav|mp[34]|flac|ogg|pyc)$", re.I)


@dataclass(frozen=True)
class ModelSet:
    """The models at one path: a single file, or all that a folder holds."""

    models: dict[str, StoredModel]
    """The models by the prefix of their keys, which is "" for the main one and else "PATH::"."""
    folder: Path | None = None
    files: Sequence[Path] = ()
    """Every file in the folder."""
    unread: dict[Path, str] = field(default_factory=dict)
    """The files that may hold weights but could not be read, each with the reason."""

    @cached_property
    def tensors(self) -> dict[str, StoredTensor]:
        found = {}
        for prefix, model in self.models.items():
            for key, tensor in model.items():
                tensor.name = prefix + key
                found[tensor.name] = tensor
        return found

    @property
    def name(self) -> str:
        return str(self.folder or next(iter(self.models.values())).path or "<buffer>")

    def model_files(self) -> list[Path]:
        """Return the files of the models, with their data files and shards."""
        return [path for model in self.models.values() for path in files_of(indexed_file(model))]


def open_models(source: Source, limits: Limits) -> ModelSet:
    """Open a file, or every model in a folder and its subfolders."""
    if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        return ModelSet({"": StoredModel(source, None, limits, lists=True)})
    folder = snapshot(Path(source))
    files = list(_walk(folder, {folder.resolve()}))
    visible = [p for p in files if not any(x.startswith(".") for x in p.relative_to(folder).parts)]
    # Models come before their data files, and indexes before their shards.
    visible.sort(
        key=lambda path: (not _MODEL_NAME.search(path.name), path.suffix.lower() != ".json")
    )
    models, unread, parts = {}, {}, set[Path]()
    for path in visible:
        if path.resolve() in parts or not _may_hold_weights(path):
            continue
        try:
            models[path] = StoredModel(path, None, limits, lists=True)
        except (MalformedError, UnsupportedError) as error:
            is_broken = isinstance(error, MalformedError) or re.match(LFS_POINTER, _head(path))
            if is_broken and _MODEL_NAME.search(path.name):
                raise
            unread[path] = str(error).removeprefix(f"{path}: ")
        else:
            _own_file, *companions = files_of(indexed_file(models[path]))
            parts.update(each.resolve() for each in companions)
    unread = {path: why for path, why in unread.items() if path.resolve() not in parts}
    if not models:
        reasons = "".join(f"\n{path}: {why}" for path, why in list(unread.items())[:3])
        raise MalformedError(f"{source}: this directory holds no model that endian reads{reasons}")
    main = next(iter(models)) if len(models) == 1 else None
    with suppress(EndianError):
        main = main or model_in(folder)
    prefixed = {
        "" if path == main else f"{path.relative_to(folder).as_posix()}::": model
        for path, model in models.items()
    }
    return ModelSet(dict(sorted(prefixed.items())), folder, files, unread)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            if path.is_file() or not path.exists():  # Reading a broken link reports it.
                yield path
        elif path.name != ".git" and path.resolve() not in seen:
            yield from _walk(path, seen | {path.resolve()})


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _may_hold_weights(path: Path) -> bool:
    if _MODEL_NAME.search(path.name) or _WEIGHTS.search(path.name):
        return True
    if _NO_WEIGHTS.search(path.name):
        return False
    head = _head(path)
    return b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16 is text.


def check_output(out: Path, inputs: Sequence[Path], *, force: bool | None = None) -> list[str]:
    """Refuse to overwrite a file that is not a model. Return a note if `out` will be replaced.

    `force` allows any file to be overwritten. None means that the command has no such option.
    """
    remedy = "remove it, or choose another name" if force is None else "--force replaces it"

    def would_be_lost(path: Path) -> bool:  # The writer itself refuses to overwrite an input.
        return path.is_file() and path.stat().st_size > 0 and not any(map(path.samefile, inputs))

    # A model that was renamed still refers to its data file by the old name.
    if not (force or out.exists()) and would_be_lost(data := data_path(out)):
        raise MalformedError(f"{data} exists and may hold another model's weights: {remedy}")
    if not would_be_lost(out):
        return []
    try:
        detect(map_source(out))
    except EndianError:
        if not force:
            raise MalformedError(f"{out} exists and is no model: {remedy}") from None
    return [f"replaced {out}"]


def write_copy(
    source: ModelSet, edits: Mapping[str, Edits], out: Path, protected: Sequence[Path]
) -> list[Path]:
    """Write a copy with the `edits` to each model made. Returns the files, with the models first.

    A folder becomes a folder, unless it holds one model and `out` is named like that model.
    """
    (prefix, first), *others = source.models.items()
    has_same_suffix = first.path is not None and out.suffix.lower() == first.path.suffix.lower()
    if source.folder is None or (out.suffix and has_same_suffix and not out.is_dir()):
        if others or source.unread:
            raise MalformedError(f"{source.folder} holds more than one model: write it to a folder")
        original = replace(indexed_file(first), protected=protected)
        return write_edited(first.format.record, original, edits[prefix], out)

    mains = [model.path for model in source.models.values() if model.path]
    folders = [home for base in (source.folder, *mains) for home in allowed_folders(base)]
    targets = {path: out / path.relative_to(source.folder) for path in (*mains, *source.files)}
    for path in targets:
        if not any(map(path.resolve().is_relative_to, folders)):
            raise MalformedError(f"{path} links to {path.resolve()}, outside the model's folder")
    by_file = _edits_by_file(source, edits)
    with folders_for(targets.values()):
        check_targets(list(targets.values()), [*source.files, *protected])
        check_unclaimed(list(targets.values()))
        with TemporaryDirectory(prefix=".endian-", dir=out) as staging:
            for number, path in enumerate(targets):
                with atomic_outputs([Path(staging, str(number))]) as (file,):
                    changes = by_file.get(path.resolve(), {}).values()
                    write_through(file, edited(Mapped.open(path), changes))
            for number, target in enumerate(targets.values()):
                with suppress(OSError):  # A private file stays private when it is replaced.
                    shutil.copymode(target, Path(staging, str(number)))
                Path(staging, str(number)).replace(target)
    return list(targets.values())


def _edits_by_file(
    source: ModelSet, edits: Mapping[str, Edits]
) -> dict[Path, dict[tuple[int, int], Edit]]:
    """Group the edits by file. Models may share a data file, so equal spans count once."""
    by_file: dict[Path, dict[tuple[int, int], Edit]] = {}
    for prefix, model in source.models.items():
        if not (changes := edits[prefix]) or model.path is None:
            continue
        original = indexed_file(model)
        own = model.format.record.finish(original, changes, data_in_place(original, changes))
        for path, each in {**changes, model.path.resolve(): own}.items():
            if path is not None:
                by_file.setdefault(path, {}).update({(e.start, e.end): e for e in each})
    return by_file
