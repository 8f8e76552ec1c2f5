"""Models from files and from Triton's folders: `REPOSITORY/NAME/VERSION/model.onnx`."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.core.types import Array, ElementType
from endian.models.installed_runtime import LOG_FATAL_ONLY, is_runtime_error, load_runtime
from endian.serialization.kserve.messages import text
from endian.serialization.kserve.tensors import datatype_of
from endian.serving.server.config import Config, TensorSpec, parse_config
from endian.serving.server.model import Model, fits

CONFIG_FILE = "config.pbtxt"


@dataclass(frozen=True)
class ModelVersion:
    """One version of a model, not yet loaded."""

    name: str
    version: str
    file: Path
    config: Config


def find_models(paths: Iterable[str | os.PathLike[str]]) -> list[ModelVersion]:
    """Find the models at `paths`, each of which is a file, a model's folder or a repository."""
    found: list[ModelVersion] = []
    owners: dict[str, Path] = {}
    for path in map(Path, paths):
        for source in _sources(path):
            text(source.name, f"the name of {source.file}")
            if owners.setdefault(source.name, path) is not path:
                raise MalformedError(
                    f"{owners[source.name]} and {path} both hold a model named {source.name!r}"
                )
            found.append(source)
    return found


def load(source: ModelVersion, limits: Limits) -> Model:
    from endian.models import Session  # A mistyped path should not wait for this import.

    try:
        session, config = Session(source.file, limits=limits), source.config
    except Exception as error:
        if not is_runtime_error(error):
            raise
        raise UnsupportedError(f"{source.file}: onnxruntime cannot load it: {error}") from None
    quiet = load_runtime().RunOptions()
    quiet.log_severity_level = LOG_FATAL_ONLY  # The client is told instead.

    def run(names: list[str], feeds: dict[str, Array]) -> list[Any]:
        try:
            return session.run(names, feeds, quiet)
        except Exception as error:
            if not is_runtime_error(error):
                raise
            raise MalformedError(f"{source.name!r} cannot run on these inputs: {error}") from None

    with located(str(source.file)):
        inputs = _completed(
            config.inputs, session.get_inputs(), session.get_overridable_initializers(), config
        )
        given = {spec.name for spec in inputs}
        if missing := [each.name for each in session.get_inputs() if each.name not in given]:
            raise MalformedError(f"{CONFIG_FILE} leaves out the inputs {missing}")
        outputs = _completed(config.outputs, session.get_outputs(), [], config)
    return Model(source.name, source.version, inputs, outputs, run, config.max_batch_size)


def _sources(path: Path) -> list[ModelVersion]:
    if not path.is_dir():
        if not path.exists():
            raise MalformedError(f"{path}: no such file or folder")
        return [ModelVersion(path.stem, "1", path, Config())]
    folders = [path] if _is_model_folder(path) else filter(_is_model_folder, _folders(path))
    if sources := [source for folder in folders for source in _versions(folder)]:
        return sources
    raise MalformedError(
        f"{path} holds no model: a repository has NAME/1/model.onnx; else name the files themselves"
    )


def _folders(path: Path) -> list[Path]:
    return sorted(each for each in path.iterdir() if each.is_dir() and each.name[0] != ".")


def _version_folders(folder: Path) -> dict[int, Path]:
    numbered = (each for each in _folders(folder) if re.fullmatch("0|[1-9][0-9]*", each.name))
    return {int(each.name): each for each in numbered}


def _is_model_folder(folder: Path) -> bool:
    # A numbered folder that holds numbered folders is a model in a repository, and not a version.
    are_versions = (not _version_folders(each) for each in _version_folders(folder).values())
    return _child(folder, CONFIG_FILE).is_file() or any(are_versions)


def _child(folder: Path, name: str) -> Path:
    """Return `folder/name`, in whatever letter case it was saved."""
    if (folder / name).exists():
        return folder / name
    return next((p for p in folder.iterdir() if p.name.lower() == name.lower()), folder / name)


def _versions(folder: Path) -> Iterator[ModelVersion]:
    name, file = Path(os.path.abspath(folder)).name, _child(folder, CONFIG_FILE)  # noqa: PTH100
    if not (present := _version_folders(folder)):
        raise MalformedError(f"{folder} has no version: expected {folder / '1' / 'model.onnx'}")
    with located(str(file)):
        config = parse_config(file.read_bytes()) if file.is_file() else Config()
        if config.name not in ("", name):
            raise MalformedError(f"the name is {config.name!r}, but the folder's is {name!r}")
        if Path(config.filename).name != config.filename or config.filename == "..":
            raise MalformedError(f"default_model_filename is a path: {config.filename!r}")
        versions = config.served_versions(present)
    for version in versions:
        model = _child(present[version], config.filename)
        if model.is_dir():  # Triton's layout for a model with external data.
            model = _child(model, "model.onnx")
        if not model.is_file():
            raise MalformedError(f"{model}: no such file")
        yield ModelVersion(name, str(version), model, config)


def _completed(
    declared: tuple[TensorSpec, ...], needed: list[Any], defaulted: list[Any], config: Config
) -> tuple[TensorSpec, ...]:
    """Check the `declared` tensors against the session's. If there are none, use `needed`."""
    batched = config.max_batch_size > 0
    if not declared:
        return tuple(_own_spec(each, batched) for each in needed)
    available = {each.name: each for each in (*needed, *defaulted)}
    for spec in declared:
        if spec.name not in available:
            raise MalformedError(
                f"{CONFIG_FILE} names {spec.name!r}, but the model has {list(available)}"
            )
        own = _own_spec(available[spec.name], batched)
        dims = spec.dims if spec.reshape is None else spec.reshape
        if own.datatype != spec.datatype or not (own.any_rank or fits(own.dims, dims)):
            raise MalformedError(
                f"{spec.name!r} is {spec.datatype} {list(dims)} in {CONFIG_FILE}, "
                f"but {own.datatype} {list(own.dims)} in the model"
                + (", after the batch dimension" if batched else "")
            )
    return declared


def _own_spec(argument: Any, batched: bool) -> TensorSpec:
    with located(repr(argument.name)):
        if not (found := re.fullmatch(r"tensor\((\w+)\)", argument.type)):
            raise UnsupportedError(f"KServe v2 carries only tensors, not {argument.type}")
        datatype = datatype_of(ElementType.of(found[1].upper()))
        dims = tuple(dim if isinstance(dim, int) else -1 for dim in argument.shape)
        if batched and dims and dims[0] != -1:
            raise MalformedError(f"max_batch_size is set, but its first dimension is {dims[0]}")
    # onnxruntime reports a scalar and an unknown rank alike, and checks for itself.
    return TensorSpec(argument.name, datatype, dims[1:] if batched else dims, any_rank=not dims)
