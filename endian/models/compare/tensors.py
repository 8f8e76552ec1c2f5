"""Comparing files of tensors by their values, whichever byte order they record."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from endian.core.byteorder import native
from endian.core.errors import UnsupportedError
from endian.core.types import Array, ElementType
from endian.models.compare.result import VARIES, OutputResult
from endian.models.damage.relations import IDENTICAL
from endian.models.model_diff import diff
from endian.models.tolerance import Tolerance, difference, largest_gap
from endian.serialization.files.archives import parsing
from endian.serialization.formats import Format
from endian.serialization.reader import open_model

_FAR_ABOVE = 1e4


def compare_tensors(name: str, paths: Sequence[Path], tolerance: Tolerance) -> OutputResult | None:
    """Compare tensor files, or return None to have their bytes compared. Other files raise."""
    result = OutputResult(name)
    try:
        found, noise = diff(paths[0], paths[1]), diff(paths[0], paths[2])
    except UnsupportedError:
        return _compare_records(result, paths, tolerance)
    models = [open_model(path) for path in paths]
    # Protobuf records no byte order, and holds more than `diff` looks at.
    if not found.pairs or (found.ok and models[0].format in (Format.ONNX, Format.TENSOR)):
        return None
    varying = {pair.tensor.name for pair in noise.differing}
    for pair in found.pairs:
        key, relation, count = pair.tensor.name, pair.relation, int(np.prod(pair.tensor.shape))
        problem = ": ".join(filter(None, [relation.name, relation.detail]))
        if pair.name_in_b is None:
            problem = "only in the twin"
        elif pair.name_in_b != key:
            problem = f"it is called {pair.name_in_b!r} on s390x"
        elif relation == IDENTICAL:
            result.compared += count
            continue
        elif relation.name == "different" and isinstance(pair.tensor.type, ElementType):
            if all(key in model for model in models):
                arrays = [model[key].numpy(copy=False) for model in models]
                problem = _compare_values(result, key, arrays, tolerance)
        elif relation.name == "different" and key in varying:
            result.ignore(count, f"all of the tensor {key!r}")
            continue
        if problem:
            result.differences.append(f"tensor {key!r}: {problem}".replace(" in B", " on s390x"))
    unsteady = {each.name for each in noise.metadata}
    for key, ours, theirs in found.metadata:
        text = f"{key}: {theirs!r:.100} on s390x, and {ours!r:.100} in the twin"
        if key in unsteady:
            result.ignore(1, text)
        else:
            result.differences.append(text)
    if result.ignored > result.compared:
        result.not_compared = VARIES
    return result


def _compare_records(
    result: OutputResult, paths: Sequence[Path], tolerance: Tolerance
) -> OutputResult | None:
    """Compare NumPy files that hold records, dates or strings, which `diff` does not read."""
    twin, big, again = (dict(_columns("arr_0", _load(path))) for path in paths)
    if not twin.keys() == big.keys() == again.keys():
        return None
    for key in twin:
        if problem := _compare_values(result, key, [twin[key], big[key], again[key]], tolerance):
            result.differences.append(f"array {key!r}: {problem}")
    if result.ignored > result.compared:
        result.not_compared = VARIES
    return result


def _load(path: Path) -> Array | dict[str, Array]:
    with parsing("the file"), path.open("rb") as file:
        loaded = np.load(file)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def _columns(key: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _columns(name, member)
    elif not isinstance(value, np.ndarray):
        raise UnsupportedError("this archive holds other files than arrays")
    elif value.dtype.names:
        for name in value.dtype.names:
            yield from _columns(f"{key}.{name}", value[name])
    elif value.dtype.kind in "mM":
        yield f"{key} in {value.dtype.name}", value.astype(np.int64)
    else:
        yield key, value.astype(object) if value.dtype.kind in "SU" else native(value)


def _compare_values(
    result: OutputResult, key: str, arrays: Sequence[Array], tolerance: Tolerance
) -> str:
    twin, big, again = arrays
    if twin.dtype == big.dtype == again.dtype and twin.shape != again.shape:
        result.ignore(big.size, f"all of the tensor {key!r}, whose shape varies")
        return ""
    varying = 0
    if (twin.dtype, twin.shape) == (big.dtype, big.shape) and difference(twin, again, tolerance):
        varies = _varies(twin, big, again)
        varying = int(np.count_nonzero(varies))
        result.ignore(varying, f"{varying:,} of the {twin.size:,} values of the tensor {key!r}")
        big = np.where(varies, twin, big)
    result.compared += twin.size - varying
    if np.isfinite(gap := largest_gap(twin, big)):
        result.largest_error = max(result.largest_error, gap)
    return difference(twin, big, tolerance) or ""


def _varies(twin: Array, big: Array, again: Array) -> Array:
    """Return a mask of the values that vary in the twin, unless they are far larger on s390x."""
    varies: Array = np.asarray(twin != again)
    if np.count_nonzero(varies) > varies.size / 2:  # The rest are the same by chance.
        varies = np.ones_like(varies)
    if twin.dtype == object:
        return varies
    with np.errstate(all="ignore"):
        ours, theirs, other = (np.abs(each.astype(np.complex128)) for each in (twin, big, again))
        largest = np.fmax(ours, other)[varies]
        if np.isfinite(largest).all():
            varies &= theirs <= largest.max(initial=0) * _FAR_ABOVE
    return varies
