"""Memory that is written at one width and read at another: casts, copies and I/O."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.syntax import arguments, as_cast, bare, callee, declared, operator, part, text
from endian.lint.c.types import CType, written
from endian.lint.c.unit import CSite, Expression, Unit, function_name
from endian.lint.c.uses import chosen_by_size, moves_words, use_of, use_of_variable

# The position of the buffer in each.
_TRANSFERS = dict.fromkeys(["fread", "fwrite", "PyBytes_FromStringAndSize"], 0)
_TRANSFERS |= dict.fromkeys(["read", "write", "pread", "pwrite", "send", "recv", "sendto"], 1)
_TRANSFERS |= dict.fromkeys(["gzread", "gzwrite", "recvfrom"], 1)
_LEAVES = re.compile(r"(?i:write|read|send|recv|hash|update|digest|crc|sha\d|md5|append|PyBytes_)")
_STORES = re.compile(
    r"(?i)read|write|load|save|pack|seriali|pars|[de][en]code|hash|digest|crc|checksum|crypt|header"
    r"|_[lb]e_?(16|32|64)?$"
)
# Bytes of any length, from a caller: the order in which they are read decides the result.
_OF_BYTES = re.compile(r"(?i)hash|digest|crc|checksum|_[lb]e_?(16|32|64)?$")


def pointer_cast(unit: Unit, cast: Expression) -> Iterator[CSite]:
    if not (parts := as_cast(cast.node)):
        return
    new, value = unit.types.resolved(written(parts[0])), parts[1]
    if new.depth != 1:
        return
    old = unit.type_of(value, cast)
    if old.name == "void":
        old = unit.type_of(bare(value), cast)
    if old.depth != 1 or old.width == new.width:
        return
    if old.width == 1 and new.width:
        if likely := _widened(unit, cast, use_of(cast), bare(value), old, new):
            message = f"bytes are used as {new.name!r} in the host's byte order"
            yield CSite(cast.place, "EC001", message, likely > 1)
    elif old.width == 1 and max(unit.types.widths_in(new), default=0) > 1:
        message = "bytes are used as a structure, whose fields are in the host's byte order"
        yield CSite(cast.place, "EC001", message, False)
    elif old.name == "void" and new.width > 1 and "int" in new.name.lower():
        use = use_of(cast)
        if use == "shifted" or (use != "neutral" and _named_for_storage(unit, cast)):
            message = f"memory is used as {new.name!r} in the host's byte order"
            found = unit.types.declaration(text(bare(value)), cast.place.start_byte)
            is_input = found is not None and "const" in text(found[0])
            name = function_name(unit.function_at(cast.place))
            yield CSite(cast.place, "EC001", message, is_input and bool(_OF_BYTES.search(name)))
    elif new.width == 1 and old.width:
        yield from _narrowed(unit, cast, bare(value), old)
    elif old.width and new.width and use_of(cast) != "neutral":
        message = f"{old.name!r} is reached as {new.name!r}, which picks its half by byte order"
        yield CSite(cast.place, "EC003", message, _is_variable(bare(value)))


def _widened(unit: Unit, where: Expression, use: str, pointer: Node, old: CType, new: CType) -> int:
    """0 if the order cannot matter, 1 if it may, and 2 if it likely does."""
    if use == "neutral":
        return 0
    if use == "shifted":
        return 2
    root = re.match(r"[\w\s&(]*?(\w+(?:(?:->|\.)\w+)*)", text(pointer))
    name = re.escape(root[1]) if root else "$^"
    code = unit.code_around(where.place)
    if re.search(r"stride|step|PyArray_|npy_intp|alloc\w*\(", code):
        return 1  # A char pointer into an array of wider things.
    if re.search(r"(?i)0x(01|7f|80)\1{3}", code) and not re.search(r"ctz|clz|ffs|BitScan", code):
        return 1  # Each byte is a lane of its own, and none is picked by its place.
    if moves_words(where, code, new) or chosen_by_size(where, new):
        return 1
    # Plain char is also C's pointer to any memory, and a word may be only a fast way to move it.
    exact = bool(re.search(r"\d", new.name))
    bytewise = re.search(rf"(?<![&\w]){name}\[[^]]*\]\s*\)?\s*(<<|&[^&]|==)", code)
    signs = [old.name != "char", exact, bool(bytewise), _named_for_storage(unit, where)]
    return 2 if sum(signs) >= (3 if use == "pointer" and not bytewise else 2) else 1


def _named_for_storage(unit: Unit, where: Expression) -> bool:
    name = function_name(unit.function_at(where.place))
    return bool(
        _STORES.search(name) or re.search(r"\b(fread|recv)\(", unit.code_around(where.place))
    )


def _is_variable(pointer: Node) -> bool:
    inner = part(pointer, "argument")
    return operator(pointer) == "&" and inner is not None and inner.type != "subscript_expression"


def _narrowed(unit: Unit, cast: Expression, pointer: Node, old: CType) -> Iterator[CSite]:
    name = text(part(pointer, "argument") if _is_variable(pointer) else pointer)
    found = unit.types.declaration(name, cast.place.start_byte)
    if found and re.search(
        rf"\b{re.escape(name)}\s*=\s*(1|0x0*1(02\w*|234\w*)?)[uUlL]*\s*[;,]", text(found[0])
    ):
        return  # A test of the host.
    likely = False
    for parent, _ in cast.outwards():
        if parent.type == "argument_list" and parent.parent and not as_cast(parent.parent):
            called = callee(parent.parent)
            if re.search(r"(?i)mem(cpy|move|set|cmp)|sockopt|ioctl|free|alloc", called):
                return
            if called in _TRANSFERS and _buffer_of(called, parent.parent):
                return  # `transfer` reports it.
            likely = bool(_LEAVES.search(called))
            break
        if parent.type not in ("parenthesized_expression", "argument_list"):
            if parent.type == "binary_expression" and not _is_variable(pointer):
                return  # Arithmetic in bytes.
            likely = _is_variable(pointer)
            if parent.type == "init_declarator":
                # The pointer must be read through, or handed over.
                held = re.escape(declared(parent)[0])
                read = rf"\b{held}\[|[=(+|]\s*\*{held}\b|{_LEAVES.pattern}\w*\([^;]*\b{held}\b"
                likely = likely and bool(re.search(read, unit.code_around(cast.place)))
            break
    message = f"{old.name!r} is used as bytes in the host's byte order"
    yield CSite(cast.place, "EC002", message, likely)


def _buffer_of(name: str, call: Node) -> Node | None:
    given = arguments(call)
    is_stream = name in ("read", "write") and len(given) == 2
    if name in ("read", "write") and len(given) > 3:
        return None  # Another function of that name.
    position = 0 if is_stream else _TRANSFERS[name]
    return bare(given[position]) if position < len(given) else None


def transfer(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    if name not in _TRANSFERS:
        return
    kind = unit.type_of(_buffer_of(name, call.node), call)
    if kind.depth == 1 and max(unit.types.widths_in(kind), default=0) > 1:
        what = repr(kind.name) if kind.width else "a structure"
        descriptor = text(arguments(call.node)[0]) if _TRANSFERS[name] else ""
        local = re.search(r"(?i)pipe|event|timer|signal|wake|rand|fds?\[", descriptor)
        local = local or re.search(r"urandom|/dev/|/proc/", unit.code_around(call.place))
        # Bytes that were cast to words leave as they came.
        root = re.match(r"\w*", text(_buffer_of(name, call.node)))
        found = unit.types.declaration(root[0] if root else "", call.place.start_byte)
        if found and re.search(r"=\s*\([\w\s]+\*\)\s*(?!\w*alloc)\w+\s*;", text(found[0])):
            return
        yield CSite(call.place, "EC002", f"{name} moves {what} in the host's byte order", not local)


def memory_copy(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    given = arguments(call.node) if name.removeprefix("__builtin_") in ("memcpy", "memmove") else []
    if len(given) != 3:
        return
    ends = [(unit.type_of(bare(each), call), bare(each)) for each in given[:2]]
    # A void pointer counts as bytes.
    widths = [kind.pointee_width or int(kind == CType("void", 1)) for kind, _ in ends]
    if not all(widths) or widths[0] == widths[1]:
        return
    (narrow, pointer), (wide, value) = ends if widths[0] < widths[1] else ends[::-1]
    size = text(given[2])
    partial = _is_variable(value) and size.isdigit() and int(size) < wide.width
    if partial or (narrow.width > 1 and _is_variable(pointer) and _is_variable(value)):
        likely = True
    elif narrow.name == "void":
        likely = False
    else:
        use = use_of_variable(unit.code_around(call.place), value)
        likely = _widened(unit, call, use, pointer, narrow, wide) == 2
        likely = likely and (_is_variable(value) or _named_for_storage(unit, call))
    message = (
        f"{name} from {ends[1][0].name!r} to {ends[0][0].name!r} depends on the host's byte order"
    )
    yield CSite(call.place, "EC005", message, likely)
