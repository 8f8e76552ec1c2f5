"""Comparing bytes whose format is unknown."""

import re
from collections.abc import Sequence

import numpy as np

from endian.core.types import Array
from endian.models.compare.result import VARIES, OutputResult
from endian.qemu.plugin.values.reversal import explain

_SHOWN = 16
# The numbers of bytes in which to look for a reversal. A longer one is better evidence.
_EXPLAINED = (1 << 16, 64, _SHOWN, 8)
# Zip (as from torch.save), gzip, HDF5, pickle and TIFF.
_CONTAINERS = re.compile(rb"PK\x03\x04|\x1f\x8b\x08|\x89HDF|\x80[\x02-\x05][\x95c}\]]|II\*\0")


def compare_bytes(result: OutputResult, versions: Sequence[Array]) -> None:
    twin, big, again = versions
    size = min(map(len, versions))
    varies = twin[:size] != again[:size]
    # A lone byte inside a field that varies is the same by chance.
    varies[1:-1] |= varies[:-2] & varies[2:]
    start = int(varies.argmax()) if varies.any() else size
    if len(twin) != len(again) or np.count_nonzero(varies) > size / 2:
        varies[start:] = True  # What follows may have moved, or be compressed or random.
    result.unit, result.compared = "byte", size - int(np.count_nonzero(varies))
    ignored = size if len(twin) == len(again) else len(big)
    result.ignore(ignored - result.compared, f"bytes that vary, the first at offset {start}")
    if result.ignored > result.compared:
        result.not_compared = VARIES
    wrong = (twin[:size] != big[:size]) & ~varies
    if wrong.any():
        offset = int(wrong.argmax())
        summary = f"{np.count_nonzero(wrong):,} of {size:,} bytes differ"
    elif len(twin) == len(again) != len(big):
        offset, summary = size, "one is the start of the other"
    else:
        return
    if len(twin) != len(big):
        summary = f"the size is {len(big):,} bytes on s390x and {len(twin):,} in the twin"
    row = offset - offset % 8
    result.differences += [
        f"{summary}; first at offset {offset}",
        f"twin   {row:08x}  {twin[row : row + _SHOWN].tobytes().hex(' ')}",
        f"s390x  {row:08x}  {big[row : row + _SHOWN].tobytes().hex(' ')}",
    ]
    for length in _EXPLAINED:
        part = slice(row, min(row + length, size))
        steady = np.where(varies[part], twin[part], big[part])
        if offset < size and (reason := explain(steady.tobytes(), twin[part].tobytes())):
            if group := re.search(r"each group of \d+ bytes", reason):
                reason = f"{group[0]} is reversed, in at least {len(steady):,} bytes"
            result.differences.append(f"counting from offset {row}, {reason}")
            break
    if _CONTAINERS.match(twin[:8].tobytes()):
        result.differences.append(
            "endian does not look inside this format, so the values in it may still be the same"
        )
