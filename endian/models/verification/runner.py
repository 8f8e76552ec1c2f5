"""Runs of one model, and of variants of it, on any side."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, TypeAlias

from onnx import ModelProto

from endian.core.types import Array
from endian.models.runtime.child import WorkerError
from endian.models.runtime.exchange import read_arrays, write_arrays
from endian.models.verification.sides import Side, Sides
from endian.models.verification.tolerance import Tolerance, differences
from endian.serialization.model_files import load_model, save_model

Engine: TypeAlias = Literal["onnxruntime", "session"]


@dataclass(frozen=True)
class RunOutcome:
    arrays: dict[str, Array]
    error: str | None = None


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
        inputs, outputs = self._folder / "inputs.onnx", self._folder / "outputs.onnx"
        write_arrays(inputs, {**self.inputs, **(more_inputs or {})})
        job = {
            "model": str((path or self.path).absolute()),
            "inputs": str(inputs),
            "outputs": str(outputs),
            "through_session": engine == "session",
            "optimize": optimize,
            "optimized_to": optimized_to and str(optimized_to),
        }
        try:
            result = self._sides.ask(side, {"run": job}, doing)
        except WorkerError as error:
            return RunOutcome({}, str(error))
        self.runtimes[side.value] = result["runtime"]
        if "error" in result:
            return RunOutcome({}, result["error"])
        return RunOutcome(read_arrays(outputs))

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
