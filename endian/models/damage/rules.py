"""The rule by which a writer reversed some of a file's tensors, and what follows for the rest.

Damage has one cause. Each possible rule is weighed by how well it explains all tensors at once,
beside the chance that they were hit at random. A tensor whose own values say little then gets the
verdict of the rules that fit, if those agree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log2, prod
from typing import NamedTuple

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import evidence, neighbours
from endian.models.damage.judging import CERTAIN, DAMAGED, NARROW_INTEGERS, OK, Judgement
from endian.models.damage.kinds import Narrowed, Reversed
from endian.models.damage.parts import Part
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.damage.widening import unit_type

# The odds in bits on which a tensor is changed for its company alone.
SURE = 5.0
_RANDOM_SHARES = np.array([0.03, 0.2, 0.5, 0.8])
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
    """For each kind of tensor."""
    has_runtime_limit: bool
    reverses_singles: bool = False


@dataclass(frozen=True)
class Cause:
    rule: str | None = None
    """The tensors that were reversed, as in "every tensor in external data", if that is certain."""
    has_runtime_limit: bool = False
    """Whether the size from which onnxruntime damages tensors is the likeliest limit."""
    runtime_odds: float = -CERTAIN
    """In bits: that onnxruntime wrote this `.ort` file as it does on s390x."""


def apply_rule(parts: Sequence[Part], *, is_ort: bool) -> Cause:
    """Infer the rule from `parts`, and revise the verdicts of those that it bears on."""
    groups: defaultdict[_Kind, list[Part]] = defaultdict(list)
    for part in parts:
        if part.judgement.lead is not None:
            groups[_kind(part)].append(part)
    certain = {k.element for k, found in groups.items() if any(map(_is_damaged, found))}
    if not certain:
        return Cause()
    rules = list(_rules(list(groups), certain, is_ort))
    covers = np.array([rule.covers for rule in rules])
    # A tensor's chance of being reversed: under a rule, outside it, and at random.
    chances = np.array([1 - 2**-DAMAGED, 2**-DAMAGED, *_RANDOM_SHARES])
    fits = np.array([_fit(found, chances) for found in groups.values()])
    scores = np.log2([rule.weight for rule in rules]) + covers @ fits[:, 0] + ~covers @ fits[:, 1]
    scores = np.append(scores, fits[:, 2:].sum(axis=0) - log2(_RANDOM_SHARES.size))
    shares = np.exp2(scores - scores.max())
    of_rules, of_chance = np.split(shares / shares.sum(), [len(rules)])

    best = rules[int(of_rules.argmax())]
    words = best.words if of_chance.sum() < 2**-OK else None
    for found, covered in zip(groups.values(), covers.T, strict=True):
        weights = np.array([of_rules[covered].sum(), of_rules[~covered].sum(), *of_chance])
        _revise(found, weights, chances, words)
    if words:
        _clear_zeros(parts)
    runtime = float(of_rules[[rule.reverses_singles for rule in rules]].sum())
    return Cause(words, bool(words) and best.has_runtime_limit, _odds(runtime))


def _kind(part: Part) -> _Kind:
    element, size = part.data.element, part.size
    assert isinstance(element, ElementType)
    return _Kind(
        "sparse" if part.is_sparse else part.data.form,
        not part.name.endswith("::value"),
        element,
        size if size < neighbours.RUNTIME_LIMIT else 1 << size.bit_length() - 1,
        prod(part.data.shape) == 1,
    )


def _is_damaged(part: Part) -> bool:
    return part.judgement.verdict == "damaged"


def _rules(kinds: list[_Kind], certain: set[ElementType], is_ort: bool) -> Iterator[_Rule]:
    def where(test: Callable[[_Kind], bool]) -> Array:
        return np.array(list(map(test, kinds)))

    places = [(words, weight, where(test)) for words, weight, test in _PLACES]
    external = where(lambda kind: kind.form == "external")
    types = [("", 1.0, where(lambda kind: True))]
    others = sorted({kind.element for kind in kinds} - certain)
    for chosen in [certain, *(certain | {each} for each in others)] if others else ():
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
            singles = where(lambda k: k.is_single and k.element in neighbours.AFFECTED)
            dense = large & where(lambda kind: kind.form != "sparse")
            words = f"every tensor{from_size}"
            yield _Rule(words, _AS_THE_RUNTIME_SAVES, dense | singles, True, reverses_singles=True)


def _limits(sizes: Array) -> Iterator[tuple[str, float, Array, bool]]:
    """Each least size: its words, its weight, what it lets in, and whether it is the runtime's."""
    yield "", 1, sizes > 0, False
    limit = neighbours.RUNTIME_LIMIT
    yield f" of {limit} bytes or more", 1, sizes >= limit, True
    found = np.unique(sizes).tolist()
    for below, size in pairwise(found):
        weight = _LIMIT_PER_DOUBLING * log2(size / below)
        yield f" of {size:,} bytes or more", weight, sizes >= size, False


def _fit(parts: list[Part], chances: Array) -> Array:
    """In bits, for each chance of reversal. Equal constants share a judgement, and count once."""
    leads = np.array(list({id(part.judgement): _lead(part) for part in parts}.values()))
    found: Array = np.log2(1 - chances + chances * np.exp2(leads)[:, np.newaxis]).sum(axis=0)
    return found


def _lead(part: Part) -> float:
    return min(max(part.judgement.lead or 0, -CERTAIN), CERTAIN)


def _odds(chance: float) -> float:
    return log2(max(chance, 2**-CERTAIN) / max(1 - chance, 2**-CERTAIN))


def _revise(parts: list[Part], weights: Array, chances: Array, rule: str | None) -> None:
    revised: dict[int, tuple[Judgement, Judgement]] = {}
    for part in parts:
        if _is_damaged(part) or _lead(part) == -CERTAIN:
            continue
        if (key := id(part.judgement)) not in revised:
            reversal = chances * 2 ** _lead(part)
            odds = _odds(float(weights @ (reversal / (1 - chances + reversal))))
            revised[key] = part.judgement, _verdict(part, odds, rule)
        part.judgement = revised[key][1]


def _verdict(part: Part, odds: float, rule: str | None) -> Judgement:
    own = part.judgement
    if (odds <= -OK and own.verdict == "ok") or (-OK < odds < SURE and own.verdict == "unknown"):
        return own
    contents = TensorBytes(part.data)
    unit = unit_type(contents.element)
    damage = Reversed(unit.swap_width)
    shown = evidence.both_ways(contents.sample(), unit, damage)
    if odds >= SURE:
        company = rule or "the file's other tensors"
        return Judgement("damaged", f"{damage}, like {company}: {shown}", damage, is_inferred=True)
    if odds > -OK:
        return Judgement("unknown", f"may be {damage}, as others are: {shown}", damage)
    if rule is None:
        return own
    return Judgement("ok", f"outside the rule that reversed {rule}: {shown}")


def _clear_zeros(parts: Sequence[Part]) -> None:
    """A writer that reverses narrows only integers, so other zeros were always zeros."""
    for part in parts:
        doubt = (part.judgement.verdict, part.judgement.damage) == ("unknown", Narrowed())
        if doubt and part.data.element not in NARROW_INTEGERS:
            part.judgement = Judgement("ok", "the same when reversed")
