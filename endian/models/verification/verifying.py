"""Decoding models here and on s390x, and comparing what each side saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from endian.core.byteorder import HOST
from endian.core.errors import EndianError, HostError, needs_extra
from endian.core.limits import Limits
from endian.models.damage import Finding, Report, check
from endian.models.digests import stored_digest, value_digest
from endian.models.verification import worker
from endian.models.verification.running import RunOptions, RunReport, run_on_both
from endian.models.verification.sides import Side, Sides
from endian.qemu.debian.suites import package_set
from endian.qemu.images.request import suite_name
from endian.qemu.settings import Settings
from endian.serialization import open_model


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
    report: Report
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


def verify(
    paths: Sequence[Path], settings: Settings, limits: Limits, run: RunOptions | None = None
) -> Verification:
    """Verify each of `paths`. A lone file that cannot be read raises; one of many is reported."""
    if run:
        _check_can_run(settings)
    read: list[tuple[Report, dict[str, str]] | EndianError] = []
    for path in paths:  # First, so that a bad file is refused before any image is built.
        try:
            read.append((check(path, limits=limits), _little_digests(path, limits)))
        except EndianError as error:
            if len(paths) == 1:
                raise
            read.append(error)
    with TemporaryDirectory(prefix="endian-") as scratch:
        absolute = [path.absolute() for path in paths]
        sides = Sides(settings, limits, Path(scratch), absolute, with_runtime=run is not None)
        guest = sides.ask(Side.BIG, {"decode": list(map(str, absolute))})
        models = [_compared(*each) for each in zip(paths, read, guest["files"], strict=True)]
        for model in models:
            if run and not model.unreadable:
                model.run = run_on_both(model.path, sides, run)
    here = worker.describe_machine() if HOST == "little" else None
    return Verification(here, guest["host"], models)


def _check_can_run(settings: Settings) -> None:
    if HOST == "big":
        raise HostError("--run compares s390x with a little-endian host: use it on one")
    with needs_extra("runtime"):
        if find_spec("onnxruntime") is None:
            raise ModuleNotFoundError(name="onnxruntime")
    if not package_set(suite_name(settings), "runtime"):
        raise HostError(f"the {settings.image} image has no onnxruntime: use --image forky")


def _little_digests(path: Path, limits: Limits) -> dict[str, str]:
    with open_model(path, limits=limits) as model:
        if HOST == "big":
            return {key: stored_digest(tensor) for key, tensor in model.items()}
        return {key: value_digest(tensor.numpy(), tensor.type) for key, tensor in model.items()}


def _compared(
    path: Path, here: tuple[Report, dict[str, str]] | EndianError, guest: dict[str, Any]
) -> ModelResult:
    if isinstance(here, EndianError):
        return ModelResult(path, Report([], []), [], unreadable=str(here))
    report, little = here
    big = guest["digests"]
    tensors = [TensorResult(f, little[f.name], big.get(f.name)) for f in report.findings]
    error = guest["error"]
    if extra := sorted(big.keys() - little.keys()):
        error = f"it has a tensor {extra[0]!r} there, and not here"
    return ModelResult(path, report, tensors, guest_error=error)
