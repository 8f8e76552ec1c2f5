"""Records values as leaves, without running any of their Python code or consuming them.

So this uses `type` and not `isinstance`, which asks an object for its `__class__`, and the
built-in types' own methods, which a subclass cannot replace.
"""

import io
import os
import pathlib
import stat
import struct
import sys
from collections import deque
from functools import lru_cache
from itertools import islice
from os import close as close_file
from os import open as open_file
from os import read as read_file
from os import stat as stat_file
from types import (
    BuiltinMethodType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any
from zlib import adler32, crc32

from ..values.portable import freeze
from .steps import Leaf, Leaves

_MOST_LEAVES = 48
_DEEPEST = 4
_MOST_BYTES = 1 << 20
_MOST_ITEMS = 4096
_SHOWN = 24
_KEPT = 512
_SCALARS = frozenset({int, bool, float, complex, type(None)})
_FILES = (io.BufferedWriter, io.BufferedRandom, io.FileIO)
_HASHES = ("_hashlib", "_blake2", "_md5", "_sha1", "_sha2", "_sha256", "_sha512", "_sha3")
_SEQUENCES = (list, tuple, deque, set, frozenset)
_NOT_DATA = {*sys.stdlib_module_names, "_pytest", "pytest", "pluggy"} - {"types", "argparse"}


def snapshot(name: str, value: object) -> Leaves:
    if _is_small(value):
        return {name: _small_leaf(value)}
    leaves: Leaves = {}
    # Breadth first, so that one large member cannot crowd out the others.
    due, seen = deque([(name, value, 0)]), set()
    for _ in range(4 * _MOST_LEAVES):
        if not due or len(leaves) >= _MOST_LEAVES:
            break
        name, value, depth = due.popleft()
        try:
            if _is_small(value):
                leaves[name] = _small_leaf(value)
            elif leaf := _leaf(value):
                leaves[name] = leaf
                if _is_array(value) and not (dtype := _plain(value).dtype).isnative:
                    leaves[f"{name}.dtype"] = Leaf("order", str(dtype)[:60])
            elif depth < _DEEPEST and id(value) not in seen:
                seen.add(id(value))
                members = islice(_members(value), _MOST_LEAVES)
                due += [(name + suffix, member, depth + 1) for suffix, member in members]
        except Exception:
            continue  # A closed file, say, or a dict that another thread changes.
    return leaves


def is_sink(value: object) -> bool:
    """Whether bytes that go into this have left the function: a file, its name, or a hash."""
    kind = type(value)
    if kind is str:
        return "/" in value  # type: ignore[operator]
    return issubclass(kind, (*_FILES, pathlib.PurePath)) or kind.__module__ in _HASHES


def is_buffer(value: object) -> bool:
    return issubclass(type(value), bytearray | memoryview | io.BytesIO)


def attributes(value: object) -> dict[str, Any]:
    """What an object stores, without its properties or `__getattr__`."""
    kind, found = type(value), {}
    for base in reversed(kind.__mro__):
        members = vars(base)
        if type(members.get("__dict__")) in (GetSetDescriptorType, MemberDescriptorType):
            found.update(members["__dict__"].__get__(value))
        if "__slots__" not in members:
            continue
        for name, member in members.items():
            if type(member) is MemberDescriptorType:
                try:
                    found[name] = member.__get__(value)
                except AttributeError:
                    continue
    return found


def _members(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, dict):
        for place, (key, member) in enumerate(dict.items(value)):
            if type(key) in (str, int):
                yield f"[{key!r}]", member
            else:
                yield from ((f".keys()[{place}]", key), (f".values()[{place}]", member))
    for base in _SEQUENCES:
        if issubclass(kind, base):
            yield from ((f"[{i}]", member) for i, member in enumerate(base.__iter__(value)))
    if kind in (BuiltinMethodType, MethodType):  # As after `write = file.write`.
        yield ".__self__", value.__self__
    if kind is FunctionType:
        # A test's parameters are made where it is defined.
        for mark in vars(value).get("pytestmark", ()):
            yield from ((f".{mark.name}", member) for member in mark.args[1:])
    if not issubclass(kind, type | ModuleType) and _package(kind) not in _NOT_DATA:
        stored = attributes(value).items()
        yield from ((f".{name}", member) for name, member in stored if not name.endswith("__"))


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_small(value: Any) -> bool:
    """Whether this is one of the plain values that make up most of a trace. A path is not."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) <= _SHOWN and (kind is bytes or value[:1] != "/")
    return value is None or kind is bool or (kind is int and value.bit_length() <= 64)


@lru_cache(maxsize=4096, typed=True)
def _small_leaf(value: Any) -> Any:
    return _leaf(value)


def _leaf(value: Any) -> Leaf | None:
    kind = type(value)
    if kind in _SCALARS:
        return _scalars([value], "{}")
    if issubclass(kind, str):
        text = str.__str__(value)
        return _path(text) if text[:1] == "/" else _text(text)
    if issubclass(kind, bytes):
        return bytes_leaf(bytes.__getitem__(value, slice(_MOST_BYTES)))
    if kind in (list, tuple) and _SCALARS.issuperset(map(type, value[:_MOST_ITEMS])):
        as_tuple = "({},)" if len(value) == 1 else "({})"
        return _scalars(value[:_MOST_ITEMS], "[{}]" if kind is list else as_tuple)
    if issubclass(kind, int):
        return _scalars([int.__index__(value)], "{}")
    if issubclass(kind, BaseException):
        words = (each for each in BaseException.args.__get__(value) if type(each) is str)  # type: ignore[attr-defined]
        return Leaf("other", f"{kind.__name__}({next(words, '')[:40]!r})")
    if kind is struct.Struct:
        return Leaf("other", f"Struct({value.format!r})")
    if _is_array(value):
        return _array(sys.modules["numpy"], _plain(value))
    return _sink(value) or _buffer(value)


def _is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), (numpy.ndarray, numpy.generic))


def _plain(array: object) -> Any:
    return sys.modules["numpy"].asarray(array)


def _scalars(values: Any, form: str) -> Leaf:
    kinds = set(map(type, values))
    # Python refuses to print a vast integer in decimal.
    words = [hex(x) if type(x) is int and x.bit_length() > 256 else repr(x) for x in values]
    text = form.format(", ".join([*words[:6], "..."] if len(words) > 6 else words))[:120]
    exact = crc32(" ".join(words).encode())
    if kinds.isdisjoint((float, complex)):
        return Leaf("other", text, exact)
    return Leaf("float", text, exact, f"{sum(abs(each or 0) for each in values):.4g}")


def _text(text: str) -> Leaf:
    exact = crc32(text[:_MOST_BYTES].encode("utf-8", "surrogatepass"))
    if len(text) > 2 * _SHOWN:
        return Leaf("other", f"{text[: 2 * _SHOWN]!r}...", exact, start=text[:_KEPT])
    return Leaf("other", repr(text), exact)


def bytes_leaf(data: bytes) -> Leaf:
    text = f"{data[:_SHOWN]!r}..." if len(data) > _SHOWN else repr(data)
    # NumPy's files and pickles say which byte order they have.
    portable = b"\x93NUMPY" in data[:256] or (data[:1] == b"\x80" and b"numpy" in data)
    # Adler-32's lower half is the sum of the bytes.
    rough = f"{len(data)} {adler32(data) & 0xFFFF}"
    start = data[:_KEPT].decode("latin-1") if len(data) > _SHOWN else ""
    return Leaf("portable" if portable else "bytes", text, crc32(data), rough, start)


def _array(numpy: Any, array: Any) -> Leaf | None:
    if array.dtype.hasobject or not array.itemsize:
        return None
    head = array.flat[: _MOST_BYTES // max(array.itemsize, 8)]
    exact = crc32(freeze(head).data, crc32(repr(array.shape).encode()))
    # Zeros look the same in either order.
    filled = head.view("u1") != 0
    first = int(filled.argmax()) // head.itemsize if head.size > 4 else 0
    native = head[first : first + 4].astype(head.dtype.newbyteorder("="))
    shown = ", ".join(map(str, native))
    if first > 0:
        shown = f"..., {shown}"
    if array.size > first + 4:
        shown += ", ..."
    text = f"{array.dtype.name} [{shown}]"[:120] if array.ndim else shown[:120]
    if array.dtype.kind not in "fc":
        return Leaf("array", text, exact)
    with numpy.errstate(all="ignore"):
        return Leaf("float", text, exact, f"{numpy.nansum(abs(head), dtype='f8'):.4g}")


def _path(path: str) -> Leaf | None:
    """Record a file by its content, since its name differs from one run to the next."""
    try:
        if not stat.S_ISREG((status := stat_file(path)).st_mode) or not status.st_size:  # noqa: PTH116
            return None
        descriptor = open_file(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        return bytes_leaf(read_file(descriptor, _MOST_BYTES))
    finally:
        close_file(descriptor)


def _sink(value: Any) -> Leaf | None:
    kind = type(value)
    if kind is pathlib.PosixPath:
        return _path(str(value))
    if issubclass(kind, io.BytesIO):
        return bytes_leaf(io.BytesIO.getvalue(value)[:_MOST_BYTES])
    if kind in _FILES and type(getattr(value, "raw", value)) is io.FileIO:
        if value.closed:
            return _path(value.name) if type(value.name) is str else None
        if value.seekable():  # Flushing into a pipe could block.
            value.flush()
        return _path(f"/proc/self/fd/{value.fileno()}")
    if kind.__module__ in _HASHES and hasattr(kind, "copy"):
        return Leaf("bytes", f"a hash {value.copy().hexdigest()[:16]}")
    return None


def _buffer(value: Any) -> Leaf | None:
    if hasattr(getattr(type(value), "__buffer__", None), "__code__"):
        return None
    try:
        view = memoryview(value)
    except TypeError:
        return None
    with view:
        if view.itemsize == 1:
            return bytes_leaf((view[:_MOST_BYTES] if view.ndim == 1 else view).tobytes())
        frozen = freeze(view)
        # A memoryview can list only the native formats.
        listed = view.ndim == 1 and len(view.format) == 1 and view.format in "hHiIlLqQfd"
        text = _scalars(view[:7].tolist(), "[{}]").text if listed else frozen.kind
        return Leaf("array", text, crc32(frozen.data))
