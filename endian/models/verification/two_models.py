"""Running two models on this host with the same inputs, to compare what they compute."""

from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.core.types import Array
from endian.models.runtime.child import WorkerError, ask_worker
from endian.models.runtime.exchange import read_arrays, write_arrays
from endian.models.runtime.installed import need_runtime
from endian.models.verification.inputs import InputOptions, data_sets
from endian.models.verification.tolerance import Tolerance, differences, largest_gap
from endian.progress import Progress
from endian.serialization.model_files import load_model


@dataclass(frozen=True)
class ComparedRuns:
    inputs: str
    """Where they came from. Of several sets, this is the first that failed, or else the last."""
    tolerance: str
    largest_errors: dict[str, float] = field(default_factory=dict)
    """For each output that both gave."""
    differences: dict[str, str] = field(default_factory=dict)
    """How B's outputs differ from A's, for those beyond the tolerance."""
    reason: str = ""
    """Why the outputs could not be compared."""

    @property
    def agree(self) -> bool:
        return not (self.differences or self.reason)

    def as_json(self) -> dict[str, Any]:
        errors = {name: gap if isfinite(gap) else None for name, gap in self.largest_errors.items()}
        return vars(self) | {"largest_errors": errors, "agree": self.agree}


def run_both(
    a: Path, b: Path, inputs: InputOptions, tolerance: Tolerance, limits: Limits, progress: Progress
) -> ComparedRuns:
    """The inputs are made for `a`. Both run through `Session`, so bfloat16 models can."""
    need_runtime()

    def outputs(path: Path, feeds: dict[str, Array]) -> dict[str, Array]:
        progress(f"running {path}")
        return _outputs(path, feeds, limits)

    for each in data_sets(load_model(a, limits=limits).graph, inputs, limits):
        try:
            ours, theirs = outputs(a, each.inputs), outputs(b, each.inputs)
            found = differences(ours, theirs, tolerance)
            if found and differences(ours, outputs(a, each.inputs), tolerance):
                raise UnsupportedError(f"two runs of {a} already differ: it is not deterministic")
        except UnsupportedError as error:
            return ComparedRuns(each.origin, str(tolerance), reason=str(error))
        gaps = {name: largest_gap(ours[name], theirs[name]) for name in ours if name in theirs}
        result = ComparedRuns(each.origin, str(tolerance), gaps, found)
        if found:
            break
    return result


def _outputs(path: Path, feeds: dict[str, Array], limits: Limits) -> dict[str, Array]:
    with TemporaryDirectory(prefix="endian-") as folder:
        given, made = Path(folder, "inputs.onnx"), Path(folder, "outputs.onnx")
        write_arrays(given, feeds)
        job = {"model": str(path.absolute()), "inputs": str(given), "outputs": str(made)}
        try:
            result = ask_worker({"run": job | {"through_session": True}}, Path(folder), limits)
        except WorkerError as error:
            result = {"error": str(error)}
        if "error" in result:
            raise UnsupportedError(f"{path} does not run: {result['error']}")
        if not (arrays := read_arrays(made)):
            raise UnsupportedError(f"{path} has no output that can be compared")
        return arrays
