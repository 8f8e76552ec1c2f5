"""Run two models on this host with the same inputs, and compare what they compute."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.core.types import Array
from endian.models.installed_runtime import need_runtime
from endian.models.runtime.launch import ask_worker, run_in_worker
from endian.models.tolerance import Tolerance, closeness, differences, for_json, nothing_to_compare
from endian.models.verification.inputs import InputOptions, data_sets
from endian.progress import Progress
from endian.serialization.model_files import load_model


@dataclass(frozen=True)
class ComparedRuns:
    """The result of running both models of a `diff`."""

    inputs: str
    """Where the inputs came from. Of several sets, this is the first that failed, or the last."""
    tolerance: str
    largest_errors: dict[str, float] = field(default_factory=dict)
    """The largest absolute difference in each output that both models gave."""
    cosines: dict[str, float | None] = field(default_factory=dict)
    differences: dict[str, str] = field(default_factory=dict)
    """How B's outputs differ from A's, for those beyond the tolerance."""
    reason: str = ""
    """Why the outputs could not be compared."""

    @property
    def agree(self) -> bool:
        return not (self.differences or self.reason)

    def as_json(self) -> dict[str, Any]:
        return {**for_json(vars(self)), "agree": self.agree}


def run_both(
    a: Path, b: Path, inputs: InputOptions, tolerance: Tolerance, limits: Limits, progress: Progress
) -> ComparedRuns:
    """Run both models on inputs made for `a`. They run in `Session`, so that bfloat16 works."""
    need_runtime()

    def outputs(path: Path, feeds: dict[str, Array]) -> dict[str, Array]:
        progress(f"running {path}")
        with TemporaryDirectory(prefix="endian-") as folder:
            ask = partial(ask_worker, folder=Path(folder), limits=limits)
            outcome = run_in_worker(path, feeds, Path(folder), ask, through_session=True)
        if outcome.error:
            raise UnsupportedError(f"{path} does not run: {outcome.error}")
        return outcome.arrays

    for each in data_sets(load_model(a, limits=limits).graph, inputs, limits):
        try:
            ours, theirs = outputs(a, each.inputs), outputs(b, each.inputs)
            found = differences(ours, theirs, tolerance)
            if found and differences(ours, outputs(a, each.inputs), tolerance):
                raise UnsupportedError(f"two runs of {a} already differ: it is not deterministic")
            if not found and (reason := nothing_to_compare(ours)):
                raise UnsupportedError(f"{a}: {reason}")
        except UnsupportedError as error:
            return ComparedRuns(each.origin, str(tolerance), reason=str(error))
        figures = closeness(ours, theirs)
        result = ComparedRuns(each.origin, str(tolerance), differences=found, **figures)
        if found:
            break
    return result
