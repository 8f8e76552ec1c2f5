"""Read and rewrite a `.npy` file, or a `.npz` archive of them."""

import copy
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from endian.core.blocks import item_bytes
from endian.core.byteorder import order_of
from endian.core.codec import check_length, frozen
from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.core.shapes import checked_shape
from endian.core.strings import decode_strings
from endian.core.types import Array, ElementType
from endian.serialization.files.archives import member_names, open_archive, parsing
from endian.serialization.files.external import Extent, ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.record import CopiedData, Edits, FileIndex, FormatRecord, IndexedFile
from endian.serialization.stored import ContiguousData, DenseData, Entry

MAGIC = b"\x93NUMPY"
# NumPy refuses a header of over 10,000 bytes, after reading as many as the file claims.
_HEAD_BYTES = 10_016
# NumPy saves the types of ml_dtypes as plain bytes. Only bfloat16 has two, and the rest have one.
_PLAIN_BYTES = {1: ElementType.UINT8, 2: ElementType.BFLOAT16}


@dataclass(slots=True)
class NpyData(ContiguousData):
    form = "raw"
    is_in_other_file = True  # Edits go by the path of the array, which may be an archive's member.
    load: Callable[[], Mapped]
    """Returns the bytes of the `.npy` file, which may have to be inflated."""
    start: int
    is_fortran: bool
    states_order: bool

    def extent(self) -> Extent:
        file = self.load()
        end = self.start + self.element.nbytes(prod(self.shape))
        check_length(min(end, len(file)) - self.start, self.element, self.shape)
        if self.is_fortran:
            rows = self._transposed(file.view(self.start, end), self.shape[::-1])
            return Extent(Mapped(rows, file.path), 0, len(rows))
        return Extent(file, self.start, end)

    def in_file(self, edits: list[Edit]) -> list[Edit]:
        """Translate edits to the row-major extent into edits to the `.npy` file."""
        if not (self.is_fortran and edits):
            return edits
        rows = np.frombuffer(b"".join(edited(self.extent().file, edits)), np.uint8)
        return [Edit.of(self.start, self.start + rows.size, self._transposed(rows, self.shape))]

    def _transposed(self, data: Array, shape: tuple[int, ...]) -> bytes:
        return data.view(f"V{item_bytes(self.element)}").reshape(shape).T.tobytes()


@dataclass(slots=True)
class NpyText(DenseData):
    """Strings of one width, padded with NULs."""

    form = "raw"
    load: Callable[[], Mapped]
    start: int
    is_fortran: bool
    width: int
    encoding: str

    def read(self, copy: bool) -> Array:
        starts = range(self.start, self.start + prod(self.shape) * self.width, self.width)
        data = self.load().view(0, starts.stop).data
        if starts.stop > len(data):
            raise MalformedError(f"its strings end at byte {starts.stop:,}, past the file's end")
        with parsing("its text"):
            texts = [str(data[at : at + self.width], self.encoding).rstrip("\0") for at in starts]
            items = [text.encode() for text in texts]
        array = decode_strings(items, self.shape[::-1] if self.is_fortran else self.shape)
        array = array.T.copy() if self.is_fortran else array
        return array if copy else frozen(array)


def read_header(stream: IO[bytes], load: Callable[[], Mapped], limits: Limits) -> DenseData:
    """Parse the header at the start of `stream`. `load` returns the whole `.npy` file."""
    with parsing("its NumPy header"):
        head = io.BytesIO(stream.read(_HEAD_BYTES))
        major, minor = npy_format.read_magic(head)
        if major not in (1, 2, 3):
            raise UnsupportedError(f"its .npy version is {major}.{minor}, but endian reads 1 to 3")
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        dims, is_fortran, dtype = read(head)
    if dtype.hasobject:
        raise UnsupportedError("it holds Python objects, and endian never unpickles")
    if dtype.names or dtype.subdtype or not dtype.itemsize:
        raise UnsupportedError(f"endian reads arrays of numbers or text, but not of {dtype}")
    order = order_of(dtype.str) or "little"
    if dtype.kind in "SU":
        shape = checked_shape(dims, ElementType.STRING, limits)
        wide = "utf-32-be" if order == "big" else "utf-32-le"
        encoding = wide if dtype.kind == "U" else "utf-8"
        return NpyText(
            ElementType.STRING, shape, load, head.tell(), is_fortran, dtype.itemsize, encoding
        )
    plain = _PLAIN_BYTES.get(dtype.itemsize) if dtype.kind == "V" else None
    element = plain or ElementType.of(dtype)
    shape, states_order = checked_shape(dims, element, limits), plain is not ElementType.BFLOAT16
    return NpyData(element, shape, load, head.tell(), is_fortran, states_order, order=order)


# What `np.savez` calls its first array that has no name.
_LONE_KEY = "arr_0"


def _index_array(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    data = read_header(io.BytesIO(file.data[:_HEAD_BYTES]), lambda: file, limits)
    return FileIndex({_LONE_KEY: Entry(_LONE_KEY, data.shape, data)}, order=data.order)


def _index_archive(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    archive, entries = open_archive(file), {}
    size = sum(member.file_size for member in archive.filelist)
    if size > limits.max_expansion * len(file):
        limits.check("max_dense_bytes", size, "the size in bytes of its inflated arrays")

    @lru_cache(maxsize=1)
    def load(number: int) -> Mapped:
        """Inflate a member. Its made-up path only tells its edits from those of other members."""
        with parsing("the zip archive"), archive.open(member := archive.filelist[number]) as stream:
            data = stream.read(member.file_size)
        return Mapped(data, file.path / str(number) if file.path else None)

    for number, member in enumerate(archive.filelist):
        if (key := member.filename.removesuffix(".npy")) in entries:
            raise MalformedError(f"two arrays are called {key!r}")
        with located(f"tensor {key!r}"), parsing("the zip archive"):
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UnsupportedError("it is compressed with a method that NumPy does not use")
            with archive.open(member) as stream:
                data = read_header(stream, partial(load, number), limits)
        entries[key] = Entry(key, data.shape, data)
    orders = {entry.values.order for entry in entries.values() if entry.values.element.bits > 8}
    return FileIndex(entries, order="big" if orders == {"big"} else "little")


def _edits_to(data: DenseData, edits: Edits) -> list[Edit]:
    if not isinstance(data, NpyData) or (path := data.load().path) is None:
        return []
    return data.in_file(list(edits.get(path.resolve(), ())))


def _finish_array(original: IndexedFile, edits: Edits, copied: CopiedData | None) -> list[Edit]:
    return _edits_to(original.index.entries[_LONE_KEY].values, edits)


def _finish_archive(original: IndexedFile, edits: Edits, copied: CopiedData | None) -> list[Edit]:
    """Rewrite the whole archive if it has any edit, since its checksums and sizes change."""
    if not edits:
        return []
    out = io.BytesIO()
    with open_archive(original.file) as old, zipfile.ZipFile(out, "w") as new:
        for member, entry in zip(old.filelist, original.index.entries.values(), strict=True):
            pieces = edited(Mapped(old.read(member)), _edits_to(entry.values, edits))
            new.writestr(copy.copy(member), b"".join(pieces))
    return [Edit.of(0, len(original.file), out.getvalue())]


def _is_archive(file: Mapped) -> bool:
    names = member_names(file)
    return bool(names) and all(name.endswith(".npy") for name in names)


ARRAY = FormatRecord(
    has_signature=lambda file: file.data[: len(MAGIC)] == MAGIC,
    index=_index_array,
    finish=_finish_array,
)
ARCHIVE = FormatRecord(has_signature=_is_archive, index=_index_archive, finish=_finish_archive)
