"""Estimate the rule by which a writer reversed some of a file's tensors.

Damage usually has one cause. Each possible rule is weighed by how well it explains all tensors at
once, beside the chance that they were hit at random. A tensor whose own values say little then gets
the verdict of the rules that fit, if those agree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import log2, prod
from typing import NamedTuple

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage.from_values import NARROW_INTEGERS
from endian.models.damage.verdict import CERTAIN, DAMAGED, OK, TensorPart

# The odds in bits on which a tensor is called damaged because of the file's other tensors.
SURE = 5.0
# Graphs repeat a few constants of up to this size thousands of times.
SMALL_BYTES = 64
# On s390x, onnxruntime 1.23 swaps these types at the width of their typed field, which is twice
# their own, and so exchanges neighbours. Tensors from RUNTIME_LIMIT bytes take another path.
EXCHANGED_TYPES = frozenset([ElementType.FLOAT16, ElementType.BFLOAT16, *NARROW_INTEGERS])
RUNTIME_LIMIT = 128
_RANDOM_SHARES = np.array([0.03, 0.2, 0.5, 0.8])
# A tensor's chance of being reversed: under a rule, outside it, and at random.
_CHANCES = np.array([1 - 2**-DAMAGED, 2**-DAMAGED, *_RANDOM_SHARES])
# The most bits that values which need support can add, which never reaches SURE by chance.
_UNSUPPORTED = 2.0
# Prior weights, beside 1 for "everything", for onnxruntime's limit of size, and for chance.
_LIMIT_PER_DOUBLING = 0.004
_SOME_TYPES = 0.02
_AS_THE_RUNTIME_SAVES = 8.0


class _Kind(NamedTuple):
    """All that a rule can know of a tensor."""

    form: str
    is_initializer: bool
    element: ElementType
    size: int
    is_single: bool


_PLACES: list[tuple[str, float, Callable[[_Kind], bool]]] = [
    ("", 1, lambda kind: True),
    (" that is dense", 0.5, lambda kind: kind.form != "sparse"),
    (" in external data", 0.5, lambda kind: kind.form == "external"),
    (" outside typed fields", 0.3, lambda kind: kind.form != "typed"),
    (" in raw_data", 0.1, lambda kind: kind.form == "raw"),
    (" in a typed field", 0.1, lambda kind: kind.form == "typed"),
    (" among the initializers", 0.3, lambda kind: kind.is_initializer),
    (" among the raw initializers", 0.2, lambda kind: kind.is_initializer and kind.form != "typed"),
    (" in a node", 0.02, lambda kind: not kind.is_initializer),
]


class _Rule(NamedTuple):
    words: str
    weight: float
    covers: Array
    """Whether the rule reverses each kind of tensor."""
    has_runtime_limit: bool
    reverses_singles: bool = False


@dataclass(frozen=True)
class RuleEstimate:
    rule: str | None = None
    """The tensors that were reversed, as in "every tensor in external data", if that is certain."""
    has_runtime_limit: bool = False
    """Whether the size from which onnxruntime damages tensors is the likeliest limit."""
    runtime_odds: float = -CERTAIN
    """The log odds that onnxruntime wrote this `.ort` file as it does on s390x."""
    weights: Mapping[_Kind, Array] = field(default_factory=dict)
    """For each kind of tensor, the probability of each of `_CHANCES`."""

    def odds(self, part: TensorPart) -> float | None:
        """Return the log odds that `part` is reversed, or None if other tensors do not matter."""
        own = part.judgement
        if (
            not self.weights
            or own.log_odds is None
            or own.verdict == "damaged"
            or own.log_odds <= -CERTAIN
        ):
            return None
        reversal = _CHANCES * 2 ** min(own.log_odds, _UNSUPPORTED if own.needs_support else CERTAIN)
        return _odds(float(self.weights[_kind(part)] @ (reversal / (1 - _CHANCES + reversal))))


def estimate_rule(parts: Sequence[TensorPart], *, is_ort: bool) -> RuleEstimate:
    """Weigh the rules. Only reversed floats, or a healthy relative, can show that there is one."""
    groups: defaultdict[_Kind, list[TensorPart]] = defaultdict(list)
    weighed = [part for part in parts if part.judgement.log_odds is not None]
    damaged = [part for part in weighed if part.judgement.verdict == "damaged"]
    if all(_is_integer(part) and part.judgement.basis != "relative" for part in damaged):
        return RuleEstimate()
    for part in weighed:
        groups[_kind(part)].append(part)
    certain = {_kind(part).element for part in damaged}
    rules = list(_rules(list(groups), certain, is_ort))
    covers = np.array([rule.covers for rule in rules])
    fits = np.array([_fit(found) for found in groups.values()])
    scores = np.log2([rule.weight for rule in rules]) + covers @ fits[:, 0] + ~covers @ fits[:, 1]
    scores = np.append(scores, fits[:, 2:].sum(axis=0) - log2(_RANDOM_SHARES.size))
    shares = np.exp2(scores - scores.max())
    of_rules, of_chance = np.split(shares / shares.sum(), [len(rules)])

    best = rules[int(of_rules.argmax())]
    words = best.words if of_chance.sum() < 2**-OK else None
    weights = {
        kind: np.array([of_rules[covered].sum(), of_rules[~covered].sum(), *of_chance])
        for kind, covered in zip(groups, covers.T, strict=True)
    }
    runtime = float(of_rules[[rule.reverses_singles for rule in rules]].sum())
    return RuleEstimate(words, bool(words) and best.has_runtime_limit, _odds(runtime), weights)


def _kind(part: TensorPart) -> _Kind:
    element, size = part.data.element, part.size
    assert isinstance(element, ElementType)
    return _Kind(
        "sparse" if part.is_sparse else part.data.form,
        not part.name.endswith("::value"),
        element,
        size if size < RUNTIME_LIMIT else 1 << size.bit_length() - 1,
        prod(part.data.shape) == 1,
    )


def _is_integer(part: TensorPart) -> bool:
    return part.data.element.kind in ("int", "uint")


def _rules(kinds: list[_Kind], certain: set[ElementType], is_ort: bool) -> Iterator[_Rule]:
    def where(test: Callable[[_Kind], bool]) -> Array:
        return np.array(list(map(test, kinds)))

    places = [(words, weight, where(test)) for words, weight, test in _PLACES]
    external = where(lambda kind: kind.form == "external")
    types = [("", 1.0, where(lambda kind: True))]
    others = sorted({kind.element for kind in kinds} - certain)
    if others:
        for chosen in [certain, *(certain | {each} for each in others)]:
            words = " " + " or ".join(sorted(map(str, chosen)))
            types.append((words, _SOME_TYPES, np.array([kind.element in chosen for kind in kinds])))
    for from_size, limit_weight, large, is_known in _limits(np.array([k.size for k in kinds])):
        for of_type, type_weight, typed in types:
            start, weight = f"every{of_type} tensor", limit_weight * type_weight
            for place, place_weight, placed in places:
                covers = large & typed & placed
                yield _Rule(start + from_size + place, weight * place_weight, covers, is_known)
            if from_size and external.any():
                words = f"{start} in external data or{from_size}"
                yield _Rule(words, weight / 2, (large | external) & typed, is_known)
        if is_known and is_ort:  # Exchanging neighbours leaves a single value reversed.
            singles = where(lambda k: k.is_single and k.element in EXCHANGED_TYPES)
            dense = large & where(lambda kind: kind.form != "sparse")
            words = f"every tensor{from_size}"
            yield _Rule(words, _AS_THE_RUNTIME_SAVES, dense | singles, True, reverses_singles=True)


def _limits(sizes: Array) -> Iterator[tuple[str, float, Array, bool]]:
    """Yield each size from which a writer may reverse tensors.

    Each comes as its description, its prior weight, a mask of `sizes`, and whether it is the limit
    that onnxruntime has.
    """
    yield "", 1, sizes > 0, False
    limit = RUNTIME_LIMIT
    yield f" of {limit} bytes or more", 1, sizes >= limit, True
    found = np.unique(sizes).tolist()
    for below, size in pairwise(found):
        weight = _LIMIT_PER_DOUBLING * log2(size / below)
        yield f" of {size:,} bytes or more", weight, sizes >= size, False


def _fit(parts: list[TensorPart]) -> Array:
    """Return the log likelihood of `parts` for each of `_CHANCES`, counting repeats once."""
    once = {part.judgement if part.size <= SMALL_BYTES else part.name: part for part in parts}
    all_odds = np.array([_bounded_odds(part) for part in once.values()])
    found: Array = np.log2(1 - _CHANCES + _CHANCES * np.exp2(all_odds)[:, np.newaxis]).sum(axis=0)
    return found


def _bounded_odds(part: TensorPart) -> float:
    """Bound a part's log odds, so that an odd integer table cannot be the reason for a rule.

    Healthy integers of 64 bits seldom use only their top bytes, so those count for a little.
    """
    most = CERTAIN
    if part.judgement.needs_support and _is_integer(part):
        most = _UNSUPPORTED if part.data.element.bits == 64 else 0
    return min(max(part.judgement.log_odds or 0, -CERTAIN), most)


def _odds(chance: float) -> float:
    return log2(max(chance, 2**-CERTAIN) / max(1 - chance, 2**-CERTAIN))
