"""Run a model, or a variant of it, on this host, on s390x, or in the s390x image's twin."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeAlias

from onnx import ModelProto

from endian.core.byteorder import HOST
from endian.core.errors import HostError
from endian.core.limits import Limits
from endian.core.types import Array
from endian.models.runtime.launch import WORKER, RunOutcome, ask_worker, run_in_worker, start_here
from endian.models.tolerance import Tolerance, differences
from endian.progress import Progress
from endian.qemu.guest import module_image, run_module
from endian.serialization.model_files import load_model, save_model
from endian.settings import Settings


class Side(Enum):
    HERE = "here"
    BIG = "on s390x"
    TWIN = "in the twin image"


@dataclass(frozen=True)
class Sides:
    settings: Settings
    limits: Limits
    scratch: Path
    models: Sequence[Path]
    with_runtime: bool
    progress: Progress
    _built: set[Side] = field(default_factory=lambda: {Side.HERE})

    def ask(self, side: Side, job: dict[str, Any], doing: str) -> dict[str, Any]:
        sets, twin = ["runtime"] if self.with_runtime else [], side is Side.TWIN
        if HOST == "little" and side not in self._built:
            module_image(self.settings, sets, twin=twin)
            self._built.add(side)
        self.progress(f"{doing} {side.value}")

        def start_there(request: Path, reply: Path) -> "subprocess.CompletedProcess[bytes]":
            folders = {each.parent for path in self.models for each in (path, path.resolve())}
            binds = [self.scratch, *folders]
            return run_module(
                WORKER, request, reply, settings=self.settings, sets=sets, twin=twin, binds=binds
            )

        start = start_here if side is Side.HERE else start_there
        result = ask_worker(job, self.scratch, self.limits, start, side.value)
        if side is Side.BIG and result["host"]["byteorder"] != "big":
            raise HostError(f"the guest is {result['host']['machine']}, which is not big-endian")
        return result


Engine: TypeAlias = Literal["onnxruntime", "session"]


class ModelRunner:
    """Runs the model at `path` with one set of inputs, and keeps its files in `folder`."""

    def __init__(
        self,
        path: Path,
        inputs: Mapping[str, Array],
        sides: Sides,
        tolerance: Tolerance,
        folder: Path,
    ) -> None:
        self.path, self.inputs, self.tolerance = path, inputs, tolerance
        self.limits = sides.limits
        self.runtimes: dict[str, str] = {}
        self._sides, self._folder, self._numbers = sides, folder, count()

    def run(
        self,
        side: Side,
        doing: str,
        path: Path | None = None,
        *,
        engine: Engine = "onnxruntime",
        optimize: bool = True,
        more_inputs: Mapping[str, Array] | None = None,
        optimized_to: Path | None = None,
    ) -> RunOutcome:
        outcome = run_in_worker(
            path or self.path,
            {**self.inputs, **(more_inputs or {})},
            self._folder,
            lambda job: self._sides.ask(side, job, doing),
            through_session=engine == "session",
            optimize=optimize,
            optimized_to=str(optimized_to) if optimized_to else None,
        )
        if outcome.runtime:
            self.runtimes[side.value] = outcome.runtime
        return outcome

    def agree(self, expected: RunOutcome, found: RunOutcome) -> bool:
        if expected.error or found.error:
            return False
        return not differences(expected.arrays, found.arrays, self.tolerance)

    def load(self, path: Path) -> ModelProto:
        return load_model(path, limits=self.limits)

    def new_path(self) -> Path:
        return self._folder / f"variant-{next(self._numbers)}.onnx"

    def saved(self, model: ModelProto, source: Path) -> Path:
        return save_model(model, self.new_path(), source=source, limits=self.limits)[0]
