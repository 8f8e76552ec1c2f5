"""Pair the tensors of two models of any formats, and name how each pair is related."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from endian.core.blocks import BlockType
from endian.core.codec import to_buffer
from endian.core.errors import EndianError, located
from endian.core.types import ElementType
from endian.models.damage import relations
from endian.models.damage.relations import CLOSE, IDENTICAL, TensorRelation
from endian.models.damage.tensor_bytes import TensorBytes
from endian.progress import Progress, counted
from endian.serialization.files.mapped import Mapped
from endian.serialization.stored import RawData, StoredTensor, storage

ONLY_IN_A, ONLY_IN_B = TensorRelation("only in A"), TensorRelation("only in B")

# onnxruntime saves a Constant node as an initializer, named after its output.
_CONSTANT_STEPS = ("::value", "::sparse_value")
# Bounds the work on files with many tensors that start alike.
_MOST_CANDIDATES = 16
# Fewer values than this can be each other's rearrangement by chance.
_FEWEST_TO_TRUST = 8


@dataclass(frozen=True)
class Pair:
    """Two tensors that correspond. `tensor` is the one in A, unless only B has it."""

    tensor: StoredTensor
    relation: TensorRelation
    name_in_b: str | None = None

    def as_json(self) -> dict[str, Any]:
        described = {
            "name": self.tensor.name,
            "type": self.tensor.type.name,
            "shape": list(self.tensor.shape),
            "relation": self.relation.name,
            "detail": self.relation.detail,
            "name_in_b": self.name_in_b,
        }
        return described | self.relation.facts


def pair_models(
    left: Mapping[str, StoredTensor], right: Mapping[str, StoredTensor], progress: Progress
) -> list[Pair]:
    """Pair the tensors of `left` in their order, and then list those that only `right` has.

    Tensors are paired by key, then by the name of a Constant's output, then by content.
    """
    partners = _by_name(left, right)
    pairs = {
        key: Pair(left[key], _relate(left[key], right[other]), other)
        for key, other in counted(partners.items(), "comparing tensor", progress)
    }
    taken = set(partners.values())
    if unpaired := [tensor for key, tensor in left.items() if key not in pairs]:
        progress("pairing tensors by their contents")
        pairs |= _by_content(unpaired, right, taken)
    return [
        *(pairs.get(key) or Pair(tensor, ONLY_IN_A) for key, tensor in left.items()),
        *(Pair(tensor, ONLY_IN_B, key) for key, tensor in right.items() if key not in taken),
    ]


def within(pair: Pair, right: Mapping[str, StoredTensor], rtol: float, atol: float) -> Pair:
    """Return `pair`, with the relation "close" if its tensors differ only within the tolerance."""
    if pair.relation.name != "different" or pair.name_in_b is None:
        return pair
    a, b = pair.tensor, right[pair.name_in_b]
    is_comparable = a.shape == b.shape and not {a.type.kind, b.type.kind} & {"string", "block"}
    if is_comparable and relations.is_close(_contents(a), _contents(b), rtol, atol):
        return replace(pair, relation=replace(pair.relation, name=CLOSE))
    return pair


def _by_name(left: Mapping[str, Any], right: Mapping[str, Any]) -> dict[str, str]:
    def output(key: str) -> str:
        return key.rpartition("::")[0] if key.endswith(_CONSTANT_STEPS) else key

    partners = {key: key for key in left if key in right}
    free = {output(key): key for key in right if key not in left}
    for key in left:
        if key not in partners and output(key) in free:
            partners[key] = free.pop(output(key))
    return partners


def _by_content(
    unpaired: list[StoredTensor], right: Mapping[str, StoredTensor], taken: set[str]
) -> dict[str, Pair]:
    """Find renamed tensors. Optimizers merge equal constants, so many may lead to one."""
    kinds = {(tensor.type, tensor.shape) for tensor in unpaired}
    alike: dict[tuple[Any, ...], dict[str, StoredTensor]] = {}
    free: dict[tuple[Any, ...], dict[str, StoredTensor]] = {}
    for key, tensor in right.items():
        if (tensor.type, tensor.shape) in kinds:
            for mark in _fingerprints(tensor):
                alike.setdefault(mark, {})[key] = tensor
                if key not in taken:
                    free.setdefault(mark, {})[key] = tensor
    pairs = {}
    for tensor in unpaired:
        marks = _fingerprints(tensor)
        for other in _candidates(marks, free, alike):
            relation = _relate(tensor, other, measure=False)
            is_sure = prod(tensor.shape) >= _FEWEST_TO_TRUST or relation.name.startswith("reversed")
            if relation == IDENTICAL or (is_sure and relation.name != "different"):
                pairs[tensor.name] = Pair(tensor, relation, other.name)
                taken.add(other.name)
                for mark in _fingerprints(other):
                    free.get(mark, {}).pop(other.name, None)
                break
    return pairs


def _candidates(
    marks: list[tuple[Any, ...]], *groups: dict[tuple[Any, ...], dict[str, StoredTensor]]
) -> Iterator[StoredTensor]:
    for group in groups:
        for mark in marks:
            yield from list(islice(group.get(mark, {}).values(), _MOST_CANDIDATES))


def _fingerprints(tensor: StoredTensor) -> list[tuple[Any, ...]]:
    """Return two digests of a tensor's first bytes: as they are, and ignoring their order."""
    kind = (tensor.type, tensor.shape)
    if tensor.type is ElementType.STRING:
        return [(*kind, *tensor.numpy(copy=False).reshape(-1)[:4].tolist())]
    if isinstance(tensor.type, BlockType):
        head = next(storage(tensor).values.chunks(), np.empty(0, np.uint8))
        head = head[: 4 * tensor.type.dtype.itemsize]
    else:
        head = _contents(tensor).read(0, 1024)
    return [(*kind, hashlib.sha256(data.data).digest()) for data in (head, np.sort(head))]


def _relate(a: StoredTensor, b: StoredTensor, *, measure: bool = True) -> TensorRelation:
    if a.shape != b.shape:
        return TensorRelation("different", f"the shape is {list(b.shape)} in B")
    other_type = "" if a.type is b.type else f"the type is {b.type} in B"
    if other_type and {a.type.kind, b.type.kind} & {"string", "block"}:
        return TensorRelation("different", other_type)
    if isinstance(a.type, BlockType):
        return relations.relate_blocks(storage(a).values, storage(b).values, a.type)
    if a.type is ElementType.STRING:
        count = int(np.count_nonzero(a.numpy(copy=False) != b.numpy(copy=False)))
        detail = f"{count:,} of {prod(a.shape):,} values differ"
        return TensorRelation("different", detail, {"count": count}) if count else IDENTICAL
    if not other_type and (relation := _relate_sparse(a, b)):
        return relation
    left, right = _contents(a), _contents(b)
    if not other_type and (relation := relations.exact_relation(left, right)):
        return relation
    if not measure:
        return TensorRelation("different")
    relation = relations.difference(left, right)
    if not (other_type or relation.facts["count"]):  # Only the padding after packed values differs.
        return IDENTICAL
    return replace(relation, detail="; ".join(filter(None, [other_type, relation.detail])))


def _relate_sparse(a: StoredTensor, b: StoredTensor) -> TensorRelation | None:
    """Compare the values and the indices separately. The dense form may be vast or invalid."""
    left, right = storage(a), storage(b)
    if not (left.indices and right.indices) or left.values.shape != right.values.shape:
        return None
    if left.indices.shape != right.indices.shape:
        return None
    with located(f"tensor {a.name!r}"):
        indices = TensorBytes(left.indices), TensorBytes(right.indices)
        if left.indices.element is right.indices.element:
            places = relations.exact_relation(*indices)
        else:  # onnxruntime saves them in the narrowest type.
            places = None if relations.difference(*indices).facts["count"] else IDENTICAL
        values = relations.exact_relation(TensorBytes(left.values), TensorBytes(right.values))
    if places is None or values is None:
        return None
    if places == IDENTICAL:
        return values
    return TensorRelation(
        places.name, f"in the indices; the values are {values.name}", places.facts
    )


def _contents(tensor: StoredTensor) -> TensorBytes:
    entry = storage(tensor)
    if not entry.is_sparse:
        try:
            return TensorBytes(entry.values)
        except EndianError:
            tensor.numpy(copy=False)  # Raises the same, with the names of the file and the tensor.
            raise
    dense = Mapped(to_buffer(tensor.numpy(copy=False)))
    return TensorBytes(RawData(tensor.type, tensor.shape, dense, (0, len(dense))))
