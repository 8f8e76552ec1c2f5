"""Runs of one model, and of variants of it, on any side."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Literal, TypeAlias

from onnx import ModelProto

from endian.core.types import Array
from endian.models.runtime.exchange import RunOutcome, run_in_worker
from endian.models.tolerance import Tolerance, differences
from endian.models.verification.sides import Side, Sides
from endian.serialization.model_files import load_model, save_model

Engine: TypeAlias = Literal["onnxruntime", "session"]


class Runner:
    """The model at `path`, with one set of inputs. Its files go in `folder`."""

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
            optimized_to=optimized_to and str(optimized_to),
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
