"""Compute the SHA-256 of a tensor's little-endian bytes, as `raw_data` would hold them.

Strings, which have no raw form, are hashed as UTF-8, each after its length as a little-endian
uint32. A sparse tensor's digest is that of its dense value. Blocks are hashed as a little-endian
GGUF file holds them.
"""

import hashlib
from pathlib import Path

from endian.core.blocks import BlockType, StoredType
from endian.core.byteorder import cast_to_little
from endian.core.codec import to_bytes
from endian.core.errors import EndianError
from endian.core.strings import encode_strings, length_prefixed
from endian.core.types import Array, ElementType
from endian.serialization.stored import StoredTensor, storage


def value_digest(array: Array, element: StoredType | None = None) -> str:
    """Hash the values of a native array. Only an array of blocks needs its `element`."""
    element = element or ElementType.of(array.dtype)
    if element is ElementType.STRING:
        return hashlib.sha256(length_prefixed(encode_strings(array))).hexdigest()
    if _is_packed(element):
        return hashlib.sha256(to_bytes(array)).hexdigest()
    digest = hashlib.sha256()
    for chunk in cast_to_little(array, element):
        digest.update(chunk)
    return digest.hexdigest()


def stored_digest(tensor: StoredTensor) -> str:
    """Hash `tensor`, straight from the file's bytes if they need no decoding."""
    entry = storage(tensor)
    # Packed types may have stray padding bits, and BOOL's values need checking.
    plain = not (_is_packed(tensor.type) or tensor.type is ElementType.BOOL or entry.is_sparse)
    try:
        extent = entry.values.extent() if plain else None
    except EndianError:
        extent = None  # Decoding raises it again, with the file's and the tensor's names.
    if extent is None:
        return value_digest(tensor.numpy(copy=False), tensor.type)
    digest = hashlib.sha256()
    for chunk in entry.values.chunks():
        digest.update(chunk.data)
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_packed(element: StoredType) -> bool:
    return not isinstance(element, BlockType) and element.bits < 8
