"""SHA-256 of a tensor: of its little-endian bytes, as `raw_data` would hold them.

Strings, which have no raw form, are hashed as UTF-8, each after its length as a little-endian
uint32. A sparse tensor's digest is that of its dense value.
"""

import hashlib

from endian.core.byteorder import cast_to_little
from endian.core.codec import to_bytes
from endian.core.errors import EndianError
from endian.core.strings import encode_strings, length_prefixed
from endian.core.types import Array, ElementType
from endian.serialization.stored import StoredTensor, storage


def value_digest(array: Array) -> str:
    """The digest of the values in a native array."""
    element = ElementType.of(array.dtype)
    if element is ElementType.STRING:
        return hashlib.sha256(length_prefixed(encode_strings(array))).hexdigest()
    if element.bits < 8:
        return hashlib.sha256(to_bytes(array)).hexdigest()
    digest = hashlib.sha256()
    for chunk in cast_to_little(array, element):
        digest.update(chunk)
    return digest.hexdigest()


def stored_digest(tensor: StoredTensor) -> str:
    """The digest of `tensor`, straight from the file's bytes where they are already so laid out."""
    entry = storage(tensor)
    # Packed types may have stray padding bits, and BOOL's values need checking.
    plain = tensor.type.bits >= 8 and tensor.type is not ElementType.BOOL and not entry.is_sparse
    try:
        extent = entry.values.extent() if plain else None
    except EndianError:
        extent = None  # Decoding raises it again, with the file's and the tensor's names.
    if extent is None:
        return value_digest(tensor.numpy())
    digest = hashlib.sha256()
    for chunk in extent.chunks():
        digest.update(chunk)
    return digest.hexdigest()
