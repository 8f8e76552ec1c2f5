"""Follow bytes back to where they came from, and on to where they go."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from endian.lint.python.index import ModuleIndex, argument, last_name, receiver
from endian.lint.python.layouts import Ordering, array_layout, format_layout
from endian.lint.python.texts import texts


class Reach(IntEnum):
    """How far bytes travel. If they take several paths, the greatest reach counts."""

    HOST = 0
    """The kernel, a device, a C library, or a round trip in memory."""
    UNKNOWN = 1
    OUTSIDE = 2
    """A file, a socket, a hash or a pickle."""
    FIXED = 3
    """Bytes that are the same on every host: a literal, or a format that states its order."""


# Interfaces of the kernel, of devices and of other code in the process, which use host order.
_HOST_CALL = re.compile(
    r"ioctl|DeviceIoControl|[gs]etsockopt|sysctl(byname)?|prctl|fcntl|urandom|randbytes|token_bytes"
    r"|gl[A-Z]\w+|cu(da)?Memcpy\w*|(read|write)frames(raw)?|string_at|memmove|memcpy|get_obj"
    r"|Raw(Array|Value)|SharedMemory|create_buffer(_with_data)?|QImage|len|hash|from_address"
    r"|addressof|byref"
)
HOST_MODULES = re.compile(
    r"(fcntl|termios|winreg|msvcrt|_winapi|win32api|win32file|OpenGL|moderngl|wgpu|pyglet|pygame"
    r"|pycuda|pyopencl|cupy|pyaudio|sounddevice|cffi|_cffi_backend|multiprocessing.shared_memory)\b"
)
_HOST_CHANNEL = re.compile(
    r"/dev/(?!std|shm|fd)|/proc/|AF_NETLINK|AF_CAN|inotify_init|eventfd|pipe$"
)
_READS = re.compile(
    r"_*(read(?!frames)\w*|\w+_read|recv\w*|pread|open|mmap|fromhex|unhexlify|a2b_\w+|digest"
    r"|\w*b(16|32|64|85)decode|decodebytes|\w*decompress|inet_[ap]ton)"
)
_WRITES = re.compile(
    r"_*(write\w*|\w+_write|send\w*|pwrite|update|md5|sha\d\w*|blake2.|crc32|adler32|\w*hash\w*|hex"
    r"|hexlify|b2a_\w+|\w*b(16|32|64|85)encode|encodebytes|\w*compress|dumps?|execute|Binary"
    r"|inet_nto[ap]|put|post)"
)
_PASSES_ON = {"bytes", "bytearray", "memoryview", "join", "BytesIO", "cast", "ljust", "getvalue"}
_PASSES_ON |= {"create_string_buffer"}
_PICKLES = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_STORES = re.compile(r"(?i)_*((de)?seriali[sz]e|dump|load|save|read|write|(to|from)_?bytes)")
_DEPTH = 9


def origin(index: ModuleIndex, node: ast.AST | None, width: int, depth: int = _DEPTH) -> Reach:
    """Find where bytes come from, given that they are read as native numbers of `width`."""

    def of(nodes: Iterable[ast.AST | None]) -> Reach:
        found = [origin(index, each, width, depth - 1) for each in list(nodes)[:4]]
        return max(found, default=Reach.UNKNOWN)

    if node is None or not depth:
        return Reach.UNKNOWN
    match node:
        case ast.Constant(bytes(value)):
            return Reach.HOST if len(set(value)) < 2 or _is_probe(index, node) else Reach.FIXED
        case ast.Subscript(inner) | ast.Await(inner) | ast.BinOp(inner, ast.Mult()):
            return of([inner])
        case ast.BinOp(left, ast.Add(), right):
            return max(of([left]), of([right]))
        case ast.Call():
            name = last_name(node)
            if name == "pack" and index.is_from(node.func, "struct"):
                layout = format_layout(index, argument(node, 0))
                same = layout.ordering is Ordering.NATIVE and layout.width == width
                return Reach.HOST if same or layout.ordering is Ordering.UNKNOWN else Reach.FIXED
            if name in ("tobytes", "tostring"):
                layout = array_layout(index, receiver(node))
                has_other_width = layout.width and width and layout.width != width
                differs = layout.ordering is Ordering.STATED or has_other_width
                return Reach.FIXED if differs else Reach.HOST
            if name == "encode" and isinstance(text := receiver(node), ast.Constant):
                return Reach.HOST if _is_probe(index, text) else Reach.FIXED
            if _is_host_call(index, node):
                return Reach.HOST
            if _READS.fullmatch(name) or name == "fromfile":
                return Reach.OUTSIDE
            if name in (*_PASSES_ON, "frombuffer") and node.args:
                return of(node.args[-1:] if name == "cast" else node.args[:1])
        case ast.Name():
            scope = index.scope[node]
            if node.id in scope.parameters and scope.name in _PICKLES:
                return Reach.OUTSIDE
            if index.users(node) & {"readinto", "recv_into"}:
                return Reach.OUTSIDE
            if "ioctl" in index.users(node):
                return Reach.HOST
    return of(index.values(node))


def _is_host_call(index: ModuleIndex, call: ast.Call) -> bool:
    """Whether a call exchanges bytes with the kernel, a device or a library in this process."""
    name = last_name(call)
    if _HOST_CALL.fullmatch(name) or HOST_MODULES.match(index.dotted(call.func)):
        return not index.called(call) or name == "ioctl"
    if not (_READS.fullmatch(name) or _WRITES.fullmatch(name)):
        return False
    channel = argument(call, 0) if index.is_from(call.func, "os") else receiver(call)
    opened = [channel, *index.values(channel)] if channel else []
    for each in opened:
        maker = each.value if isinstance(each, ast.Subscript) else each  # An end of a pipe.
        if isinstance(maker, ast.Call):
            words = [last_name(maker), *texts(index, argument(maker, 0))]
            words += [last_name(first) for first in maker.args[:1] if index.is_imported(first)]
            if any(map(_HOST_CHANNEL.match, words)):
                return True
    return False


def _is_probe(index: ModuleIndex, literal: ast.Constant) -> bool:
    """Whether a literal is only compared in order to learn the host's byte order."""
    around = [each for each in index.ancestors(literal) if isinstance(each, ast.expr)]
    statement = index.parent[around[-1] if around else literal]
    compared = any(isinstance(each, ast.Compare) for each in around)
    return compared and not isinstance(statement, ast.Assert | ast.Expr)


def destination(index: ModuleIndex, node: ast.AST, depth: int = _DEPTH) -> Reach:
    """Find where the bytes that `node` evaluates to end up."""
    parent = index.parent.get(node)
    if parent is None or depth <= 0:
        return Reach.UNKNOWN
    match parent:
        case ast.Assign([target, *_]) | ast.AnnAssign(target) | ast.AugAssign(target):
            return Reach.HOST if target is node else held_in(index, target, depth - 1)
        case ast.Return() | ast.Yield():
            scope = index.scope[node]
            if scope.name in _PICKLES:
                return Reach.OUTSIDE
            found = [destination(index, call, depth - 3) for call in index.callers(scope)[:4]]
            return max([*found, Reach.UNKNOWN])
        case ast.Compare(left, _, others):
            sides = [each for each in (left, *others) if each is not node]
            return _compared_with(index, sides)
        case ast.Attribute(_, name) if isinstance(call := index.parent[parent], ast.Call):
            if name in ("append", "extend"):
                return Reach.HOST
            return Reach.OUTSIDE if _WRITES.fullmatch(name) else destination(index, call, depth - 1)
        case ast.Call():
            return _given_to(index, parent, node, depth - 1)
        case ast.keyword() if isinstance(call := index.parent[parent], ast.Call):
            return _given_to(index, call, node, depth - 1)
        case ast.expr():
            return destination(index, parent, depth - 1)
    return Reach.UNKNOWN


def held_in(index: ModuleIndex, target: ast.AST | None, depth: int = _DEPTH) -> Reach:
    """Find the destination of the bytes that were just put in a variable."""
    while isinstance(target, ast.Subscript):
        target = target.value
    uses = index.later_uses(target) if target and depth > 0 else []
    found = [destination(index, use, depth - 1) for use in dict.fromkeys(uses[:4] + uses[-4:])]
    if not uses or len(uses) > len(found):
        found.append(Reach.UNKNOWN)
    return max(found)


def _given_to(index: ModuleIndex, call: ast.Call, node: ast.AST, depth: int) -> Reach:
    name = last_name(call)
    if _is_host_call(index, call):
        return Reach.HOST
    if name.startswith("unpack") and index.is_from(call.func, "struct"):
        stated = format_layout(index, argument(call, 0)).ordering < Ordering.UNKNOWN
        return Reach.FIXED if stated else Reach.HOST  # Else the reading side compares the widths.
    if name in ("frombuffer", "frombytes", "fromstring", "from_buffer_copy", "array", "pack_into"):
        return Reach.HOST
    if _WRITES.fullmatch(name):
        return Reach.OUTSIDE
    if name in _PASSES_ON:
        return destination(index, call, depth)
    if name in ("append", "extend"):
        return held_in(index, receiver(call), depth)
    if name.startswith("assert"):
        return _compared_with(index, [each for each in call.args[:2] if each is not node])
    return Reach.UNKNOWN


def _compared_with(index: ModuleIndex, others: list[ast.expr]) -> Reach:
    reach = max((origin(index, each, 0, 3) for each in others), default=Reach.HOST)
    return reach if reach >= Reach.OUTSIDE else Reach.HOST


def only_masked(index: ModuleIndex, node: ast.AST, depth: int = _DEPTH) -> bool:
    """Whether numbers are only masked and compared with others read alike, so order cancels out."""
    parent = index.parent[node]
    match parent:
        case ast.Assign([ast.Name() as target]) if depth > 0:
            uses = index.later_uses(target)
            return bool(uses) and all(only_masked(index, each, depth - 1) for each in uses)
        case ast.Subscript(value) if value is node:
            return only_masked(index, parent, depth)
        case ast.BinOp(_, ast.BitAnd() | ast.BitOr() | ast.BitXor()):
            return _is_unpacked(index, parent) and only_masked(index, parent, depth)
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return _is_unpacked(index, left) and _is_unpacked(index, right)
    return False


def _is_unpacked(index: ModuleIndex, node: ast.AST, depth: int = _DEPTH) -> bool:
    match node:
        case ast.Call():
            native = format_layout(index, argument(node, 0)).ordering is Ordering.NATIVE
            return native and last_name(node) == "unpack"
        case ast.Subscript(value):
            parts = [value]
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
            parts = [left, right]
        case _:
            parts = index.values(node)[:3] if depth > 0 else []
    return bool(parts) and all(_is_unpacked(index, each, depth - 1) for each in parts)


def is_zero(node: ast.AST) -> bool:
    """Whether a value is all zeros, which read the same in either order."""
    match node:
        case ast.Constant(value):
            return value == 0
        case ast.List(values) | ast.Tuple(values):
            return all(map(is_zero, values))
        case ast.Call(_, [first, *_]):
            return last_name(node) == "zeros" or (last_name(node) == "array" and is_zero(first))
    return False


def stores(function: str) -> bool:
    """Whether a function's name says that its bytes are stored or sent."""
    return bool(_STORES.match(function))


@dataclass(frozen=True)
class Site:
    """A place that depends on byte order, before its surroundings are judged."""

    node: ast.expr
    rule: str
    message: str
    reach: Reach
    needs: Reach | None = Reach.UNKNOWN
    """The least reach at which the site is a likely fault, or None if it never is."""
