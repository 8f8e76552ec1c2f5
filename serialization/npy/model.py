"""Index and rewrite a `.npy` file, or a `.npz` archive of them."""

import copy
import io
import zipfile
from functools import lru_cache, partial

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.serialization.files.archives import member_names, open_archive, parsing
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.npy.arrays import MAGIC, NpyData, read_header
from endian.serialization.record import CopiedData, Edits, FileIndex, FormatRecord, IndexedFile
from endian.serialization.stored import DenseData, Entry

# What `np.savez` calls its first array that has no name.
_LONE_KEY = "arr_0"


def _index_array(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    data = read_header(io.BytesIO(file.data[: 1 << 14]), lambda: file, limits)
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
