"""Find out why outputs differ on s390x: rounding, the packages' versions, or s390x itself."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from endian.core.errors import EndianError
from endian.core.types import Array
from endian.models.runtime.launch import RunOutcome
from endian.models.runtime.session.model import SessionModel
from endian.models.tolerance import differences, largest_gap
from endian.models.verification import nodewise
from endian.models.verification.sides import Engine, ModelRunner, Side
from endian.serialization.onnx.sparse_tensor import densify
from endian.serialization.onnx.traversal import sparse_tensors

RunCause: TypeAlias = Literal["s390x only", "package versions", "rounding", "expected outputs"]

# Two fair ways to compute a model may differ by this many times what two others do.
_NOISE_FACTOR = 4
_OPTIMIZER = "it differs only when the runtime may fuse nodes"


@dataclass(frozen=True)
class RunDiagnosis:
    cause: RunCause
    first_node: str | None = None
    detail: str = ""


class Diagnostician:
    """Investigates why the outcomes `here` and `big` do not agree."""

    def __init__(
        self, runner: ModelRunner, engine: Engine, here: RunOutcome, big: RunOutcome
    ) -> None:
        self._runner, self._engine, self._here, self._big = runner, engine, here, big

    def diagnosis(self) -> RunDiagnosis:
        if self._here.error or self._big.error:
            return RunDiagnosis(self._cause_without_a_node())
        # Nodes are tried in the graph that s390x really computed, which is the one that gives its
        # outputs with the optimizer off.
        plain = self._unoptimized(Side.BIG, self._plain)
        if self._runner.agree(plain, self._big):
            return self._by_node(self._plain, optimize=False)
        if fused := self._fused_in_the_twin():
            return self._by_node(fused, optimize=False)
        folded = self._by_node(self._plain, optimize=True)
        if folded.first_node and folded.cause != "rounding":
            return folded
        return RunDiagnosis(self._cause_without_a_node(), detail=_OPTIMIZER)

    def cures(self) -> dict[str, bool]:
        """Try each workaround that applies, and return whether it makes s390x right."""
        runner, cures = self._runner, {}
        references = [each for each in (self._here, self._twin) if not each.error]

        def is_right(outcome: RunOutcome) -> bool:
            return any(runner.agree(each, outcome) for each in references)

        if self._here.error:
            return {}
        if runner.agree(self._twin, self._big):
            references = [self._here]
        if self._engine != "session":
            cures["Session"] = is_right(runner.run(Side.BIG, "trying Session", engine="session"))
        model = runner.load(runner.path)
        if self._engine != "session" and next(sparse_tensors(model, runner.limits), None):
            try:
                densify(model, runner.path, limits=runner.limits)
                dense = runner.run(Side.BIG, "trying it dense", runner.saved(model, runner.path))
            except EndianError as error:
                dense = RunOutcome({}, str(error))
            cures["convert --densify"] = is_right(dense)
        return cures

    @cached_property
    def _twin(self) -> RunOutcome:
        return self._runner.run(Side.TWIN, "running it", engine=self._engine)

    @cached_property
    def _plain(self) -> Path:
        """The model as the runtime is given it."""
        runner = self._runner
        if self._engine != "session":
            return runner.path
        model = SessionModel(runner.path, None, runner.limits)
        return model.save(runner.new_path(), round_results=True, to=None, external=None)[0]

    def _cause_without_a_node(self) -> RunCause:
        alike = self._runner.agree(self._twin, self._big) or (self._twin.error and self._big.error)
        return "package versions" if alike else "s390x only"

    def _unoptimized(self, side: Side, path: Path) -> RunOutcome:
        return self._runner.run(side, "running it unoptimized", path, optimize=False)

    def _fused_in_the_twin(self) -> Path | None:
        """Return the optimized graph, if it reproduces the outputs on both sides.

        The twin optimizes it, because it has the same runtime as s390x but does not damage what it
        saves.
        """
        path = self._runner.new_path()
        if self._runner.run(Side.TWIN, "optimizing it", self._plain, optimized_to=path).error:
            return None
        sides = (Side.HERE, self._here), (Side.BIG, self._big)
        is_same = all(self._is_near(whole, self._unoptimized(side, path)) for side, whole in sides)
        return path if is_same else None

    def _is_near(self, expected: RunOutcome, found: RunOutcome) -> bool:
        """Return whether the outputs differ by about as much as optimizing changes them here."""
        if found.error:
            return False
        ours, theirs = expected.arrays, found.arrays
        return all(
            name in ours
            and name in theirs
            and largest_gap(ours[name], theirs[name]) <= _NOISE_FACTOR * self._noise.get(name, 0)
            for name in differences(ours, theirs, self._runner.tolerance)
        )

    @cached_property
    def _noise(self) -> dict[str, float]:
        plain = self._unoptimized(Side.HERE, self._plain).arrays
        shared = plain.keys() & self._here.arrays.keys()
        gaps = {name: largest_gap(self._here.arrays[name], plain[name]) for name in shared}
        return {name: gap for name, gap in gaps.items() if gap < float("inf")}

    def _by_node(self, path: Path, *, optimize: bool) -> RunDiagnosis:
        """Give each node of the model at `path` the inputs that it has here."""
        runner = self._runner
        exposed, cut = runner.load(path), runner.load(path)
        nodewise.expose_values(exposed.graph)
        values = self._unoptimized(Side.HERE, runner.saved(exposed, path))
        given = nodewise.cut_edges(cut.graph, values.arrays)
        cut_path = runner.saved(cut, path)

        def computed(side: Side) -> RunOutcome:
            doing = "giving each node equal inputs"
            outcome = runner.run(side, doing, cut_path, optimize=optimize, more_inputs=given)
            return RunOutcome(nodewise.under_own_names(outcome.arrays), outcome.error)

        big = values if values.error else computed(Side.BIG)
        if big.error:
            detail = f"it may be only rounding: its nodes could not be run apart ({big.error})"
            return RunDiagnosis(self._cause_without_a_node(), detail=detail)
        found = list(nodewise.node_differences(exposed.graph, values.arrays, big.arrays))
        if not (faults := [each for each in found if not each.is_rounding]):
            if not found:
                return RunDiagnosis(self._cause_without_a_node(), detail=_OPTIMIZER)
            return RunDiagnosis("rounding", found[0].node, found[0].how)
        twin = computed(Side.TWIN)

        def of_the_first(outcome: RunOutcome) -> dict[str, Array]:
            return {n: outcome.arrays[n] for n in faults[0].values if n in outcome.arrays}

        apart = nodewise.node_differences(exposed.graph, of_the_first(twin), of_the_first(big))
        alike = not twin.error and all(each.is_rounding for each in apart)
        cause: RunCause = "package versions" if alike else "s390x only"
        return RunDiagnosis(cause, faults[0].node, faults[0].how)
