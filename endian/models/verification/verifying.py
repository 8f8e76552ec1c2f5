"""Decoding models here and on s390x, and comparing what each side saw."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from endian.core.byteorder import HOST
from endian.core.errors import EndianError, HostError, MalformedError, UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage import CheckReport, Finding, check
from endian.models.digests import stored_digest, value_digest
from endian.models.runtime import worker
from endian.models.runtime.installed import need_runtime
from endian.models.verification.inputs import InputOptions
from endian.models.verification.runner import Engine
from endian.models.verification.running import RunOptions, RunReport, run_on_both
from endian.models.verification.sample import write_sample
from endian.models.verification.sides import Side, Sides
from endian.models.verification.tolerance import Tolerance
from endian.progress import Progress, silent
from endian.qemu.debian.suites import package_set
from endian.qemu.images.request import suite_name
from endian.serialization import open_model
from endian.serialization.files.external import StrPath
from endian.settings import Settings, load_settings


@dataclass(frozen=True)
class TensorResult:
    finding: Finding
    little: str
    big: str | None

    @property
    def same(self) -> bool:
        return self.little == self.big


@dataclass
class ModelResult:
    path: Path
    report: CheckReport
    tensors: list[TensorResult]
    unreadable: str | None = None
    """Why this host could not read the file."""
    guest_error: str | None = None
    run: RunReport | None = None

    @property
    def passed(self) -> bool:
        if self.unreadable or self.guest_error or self.report.damaged:
            return False
        ran = self.run is None or self.run.status == "passed"
        return ran and all(tensor.same for tensor in self.tensors)


@dataclass(frozen=True)
class Verification:
    little: dict[str, str] | None
    """The little-endian machine. On a big-endian host, the stored bytes stand in for one."""
    big: dict[str, str]
    models: list[ModelResult]

    @property
    def passed(self) -> bool:
        return all(model.passed for model in self.models)


def verify(
    models: StrPath | Iterable[StrPath] | None = None,
    *,
    run: bool = False,
    engine: Engine = "onnxruntime",
    inputs: StrPath | None = None,
    seed: int = 0,
    dimensions: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    image: str | None = None,
    mirror: str | None = None,
    backend: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> Verification:
    """Whether each of `models` reads the same on s390x, and with `run`, computes rightly there.

    Without `models`, it verifies a sample of every element type. A file that cannot be opened
    raises, as does a lone one that is malformed; one of many is reported. The other arguments are
    those of `endian verify`; in `dimensions`, "*" stands for all that are not named.
    """
    if engine not in get_args(Engine):
        raise UnsupportedError(f"the engines are {' and '.join(get_args(Engine))}, not {engine!r}")
    given = InputOptions(None if inputs is None else Path(inputs), seed, dimensions or {})
    options = RunOptions(engine, given, Tolerance(rtol, atol))
    if not run and options != RunOptions("onnxruntime", InputOptions(), Tolerance()):
        raise MalformedError("an engine, inputs and tolerances need run=True")
    if run and models is None:
        raise MalformedError("--run needs a MODEL: the sample has types that no runtime computes")
    settings = load_settings(image=image, mirror=mirror, backend=backend)
    if run:
        _check_can_run(settings)
    with TemporaryDirectory(prefix="endian-") as scratch:
        paths = [write_sample(Path(scratch))] if models is None else _paths(models)
        absolute = [path.absolute() for path in paths]
        sides = Sides(settings, limits, Path(scratch), absolute, run, progress)
        result = _read_on_both(paths, sides)
        for model in result.models:
            if run and not model.unreadable:
                model.run = run_on_both(model.path, sides, options)
    if models is None:
        result.models[0].path = Path("built-in sample")
        result.models[0].report.hazards.clear()  # It holds them on purpose, and nobody deploys it.
    return result


def _paths(models: StrPath | Iterable[StrPath]) -> list[Path]:
    paths = [Path(models)] if isinstance(models, str | os.PathLike) else list(map(Path, models))
    if not paths:
        raise MalformedError("there is no model to verify")
    return paths


def _read_on_both(paths: Sequence[Path], sides: Sides) -> Verification:
    read: list[tuple[CheckReport, dict[str, str]] | EndianError] = []
    for path in paths:  # First, so that a bad file is refused before any image is built.
        sides.progress(f"reading {path} here")
        try:
            read.append((check(path, limits=sides.limits), _little_digests(path, sides.limits)))
        except EndianError as error:
            if len(paths) == 1:
                raise
            read.append(error)
    guest = sides.ask(Side.BIG, {"decode": list(map(str, sides.models))}, "reading tensors")
    models = [_compared(*each) for each in zip(paths, read, guest["files"], strict=True)]
    here = worker.describe_machine() if HOST == "little" else None
    return Verification(here, guest["host"], models)


def _check_can_run(settings: Settings) -> None:
    if HOST == "big":
        raise HostError("--run compares s390x with a little-endian host: use it on one")
    need_runtime()
    if not package_set(suite_name(settings), "runtime"):
        raise HostError(f"the {settings.image} image has no onnxruntime: use --image forky")


def _little_digests(path: Path, limits: Limits) -> dict[str, str]:
    with open_model(path, limits=limits) as model:
        if HOST == "big":
            return {key: stored_digest(tensor) for key, tensor in model.items()}
        return {key: value_digest(tensor.numpy(), tensor.type) for key, tensor in model.items()}


def _compared(
    path: Path, here: tuple[CheckReport, dict[str, str]] | EndianError, guest: dict[str, Any]
) -> ModelResult:
    if isinstance(here, EndianError):
        return ModelResult(path, CheckReport([], []), [], unreadable=str(here))
    report, little = here
    big = guest["digests"]
    tensors = [TensorResult(f, little[f.name], big.get(f.name)) for f in report.findings]
    error = guest["error"]
    if extra := sorted(big.keys() - little.keys()):
        error = f"it has a tensor {extra[0]!r} there, and not here"
    return ModelResult(path, report, tensors, guest_error=error)
