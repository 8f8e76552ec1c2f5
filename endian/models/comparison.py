"""Comparing two models: their tensors, and on request what they compute."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage.comparing import ONLY_IN_A, ONLY_IN_B, Pair, pair_models
from endian.models.damage.relations import IDENTICAL
from endian.progress import Progress, silent
from endian.serialization.files.external import StrPath
from endian.serialization.reader import open_model

if TYPE_CHECKING:
    from endian.core.codec import Buffer
    from endian.models.verification.two_models import ComparedRuns


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    """A's tensors in their order, then those that only B has."""
    run: "ComparedRuns | None" = None

    @property
    def differing(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.relation != IDENTICAL]

    @property
    def is_same(self) -> bool:
        """Whether the outputs agree, if the models were run, and else whether the tensors do."""
        return self.run.agree if self.run else not self.differing


def diff(
    a: "StrPath | Buffer",
    b: "StrPath | Buffer",
    *,
    common: bool = False,
    run: bool = False,
    inputs: StrPath | None = None,
    seed: int = 0,
    dimensions: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> Comparison:
    """Name how each tensor of `b` relates to `a`'s. With `run`, also compare their outputs."""
    if not run and (inputs or seed or dimensions or rtol is not None or atol is not None):
        raise MalformedError("inputs and tolerances need run=True")
    with open_model(a, limits=limits) as left, open_model(b, limits=limits) as right:
        pairs, paths = pair_models(left, right, progress), (left.path, right.path)
    if common:  # Files with nothing in common must not pass as equal.
        pairs = [each for each in pairs if each.relation not in (ONLY_IN_A, ONLY_IN_B)] or pairs
    if not run:
        return Comparison(pairs)
    if paths[0] is None or paths[1] is None:
        raise MalformedError("run=True needs files, and not buffers")
    # These import onnx, which takes longer than comparing most files.
    from endian.models.verification.inputs import InputOptions
    from endian.models.verification.tolerance import Tolerance
    from endian.models.verification.two_models import run_both

    given = InputOptions(None if inputs is None else Path(inputs), seed, dimensions or {})
    runs = run_both(paths[0], paths[1], given, Tolerance(rtol, atol), limits, progress)
    return Comparison(pairs, runs)
