"""Find memory that is written at one width and read at another: casts, copies and I/O."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.function import SENDS
from endian.lint.c.syntax import as_cast, callee, declared, without_casts
from endian.lint.c.types import CType, type_spelled_by
from endian.lint.c.unit import CSite, Expression, Unit
from endian.lint.c.uses import chosen_by_size, moves_words, use_of
from endian.lint.nodes import arguments, field_of, operator, text

# Functions that read or write a buffer, and the position of that argument.
_TRANSFERS = dict.fromkeys(["fread", "fwrite", "PyBytes_FromStringAndSize"], 0)
_TRANSFERS |= dict.fromkeys(["read", "write", "pread", "pwrite", "send", "recv", "sendto"], 1)
_TRANSFERS |= dict.fromkeys(["gzread", "gzwrite", "recvfrom"], 1)
_KEEPS_IN_MEMORY = re.compile(
    r"(?i)(\w*_)?(mem(cpy|move|set|cmp)|[gs]etsockopt|ioctl\w*|free|\w*alloc)"
)
# These functions take bytes from their caller, so the order in which they read them matters.
_TAKES_BYTES = re.compile(r"(?i)hash|digest|crc|checksum|_[lb]e_?(16|32|64)?$")


def pointer_cast(unit: Unit, cast: Expression) -> Iterator[CSite]:
    if not (parts := as_cast(cast.node)):
        return
    new, value = unit.types.resolved(type_spelled_by(parts[0])), parts[1]
    if new.depth != 1:
        return
    old = unit.type_of(value, cast)
    if old.name == "void":
        old = unit.type_of(without_casts(value), cast)
    if old.depth != 1 or old.width == new.width:
        return
    if old.width == 1 and new.width:
        if (use := use_of(unit, cast)) != "neutral":
            likely = _widening_is_likely(unit, cast, use, without_casts(value), old, new)
            message = f"bytes are used as {new.name!r} in the host's byte order"
            yield CSite(cast.place, "EC001", message, likely)
    elif old.width == 1 and max(unit.types.widths_in(new), default=0) > 1:
        message = "bytes are used as a structure, whose fields are in the host's byte order"
        yield CSite(cast.place, "EC001", message, False)
    elif old.name == "void" and new.width > 1 and "int" in new.name.lower():
        use = use_of(unit, cast)
        if use == "shifted" or (use != "neutral" and unit.function(cast.place).handles_storage):
            message = f"memory is used as {new.name!r} in the host's byte order"
            found = unit.types.declaration(text(without_casts(value)), cast.place.start_byte)
            is_input = found is not None and "const" in text(found[0])
            name = unit.function(cast.place).name
            yield CSite(cast.place, "EC001", message, is_input and bool(_TAKES_BYTES.search(name)))
    elif new.width == 1 and old.width:
        yield from _narrowed(unit, cast, without_casts(value), old)
    elif old.width and new.width and use_of(unit, cast) != "neutral":
        message = f"{old.name!r} is reached as {new.name!r}, which picks its half by byte order"
        yield CSite(cast.place, "EC003", message, _is_variable(without_casts(value)))


def _widening_is_likely(
    unit: Unit, where: Expression, use: str, pointer: Node, old: CType, new: CType
) -> bool:
    if use == "shifted":
        return True
    function = unit.function(where.place)
    path = re.match(r"[\w\s&(]*?(?:\w+(?:->|\.))*(\w+)", text(pointer))
    name = path[1] if path else ""
    if function.holds_array(name) or function.uses_byte_lanes:
        return False
    if moves_words(where, function, new) or chosen_by_size(where, new):
        return False
    # Plain char is also C's pointer to any memory, and a word may be only a fast way to move it.
    declaration = unit.types.declaration(name, where.place.start_byte)
    is_input = declaration is not None and text(declaration[0]).startswith("const")
    is_field = pointer.type != "identifier" and new.name not in ("float", "double")
    bytewise = function.picks_bytes_of(name)
    # Each of these suggests that the pointer leads to stored bytes.
    signs = [
        old.name != "char",
        bool(re.search(r"\d", new.name)),
        is_input,
        is_input and is_field,
        bytewise,
        function.handles_storage,
    ]
    needed = 3 if use == "pointer" and not (bytewise or is_field) else 2
    return sum(signs) >= needed


def _is_variable(pointer: Node) -> bool:
    inner = field_of(pointer, "argument")
    return operator(pointer) == "&" and inner is not None and inner.type != "subscript_expression"


def _narrowed(unit: Unit, cast: Expression, pointer: Node, old: CType) -> Iterator[CSite]:
    name = text(field_of(pointer, "argument") if _is_variable(pointer) else pointer)
    found = unit.types.declaration(name, cast.place.start_byte)
    if found and re.search(
        rf"\b{re.escape(name)}\s*=\s*(1|0x0*1(02\w*|234\w*)?)[uUlL]*\s*[;,]", text(found[0])
    ):
        return  # A test of the host.
    likely = False
    for parent, _ in cast.outwards():
        if parent.type == "argument_list" and parent.parent and not as_cast(parent.parent):
            called = callee(parent.parent)
            if _KEEPS_IN_MEMORY.fullmatch(called):
                return
            if called in _TRANSFERS and _buffer_of(called, parent.parent):
                return  # `transfer` reports it.
            likely = bool(SENDS.search(called))
            break
        if parent.type not in ("parenthesized_expression", "argument_list"):
            if parent.type == "binary_expression" and not _is_variable(pointer):
                return  # Arithmetic in bytes.
            likely = _is_variable(pointer)
            if parent.type == "init_declarator":
                # The pointer must be read through, or handed over.
                likely = likely and unit.function(cast.place).reads_through(declared(parent)[0])
            break
    message = f"{old.name!r} is used as bytes in the host's byte order"
    yield CSite(cast.place, "EC002", message, likely)


def _buffer_of(name: str, call: Node) -> Node | None:
    given = arguments(call)
    is_stream = name in ("read", "write") and len(given) == 2
    if name in ("read", "write") and len(given) > 3:
        return None  # Another function of that name.
    position = 0 if is_stream else _TRANSFERS[name]
    return without_casts(given[position]) if position < len(given) else None


def transfer(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    if name not in _TRANSFERS:
        return
    kind = unit.type_of(_buffer_of(name, call.node), call)
    if kind.depth == 1 and max(unit.types.widths_in(kind), default=0) > 1:
        what = repr(kind.name) if kind.width else "a structure"
        given = arguments(call.node)
        channel = text(given[0] if _TRANSFERS[name] else given[-1])
        local = not unit.local_descriptors.isdisjoint(re.findall(r"\w+", channel))
        root = re.match(r"\w*", text(_buffer_of(name, call.node)))
        if root and unit.function(call.place).holds_cast(root[0]):
            return  # These words were cast from bytes, so the same bytes are written.
        yield CSite(call.place, "EC002", f"{name} moves {what} in the host's byte order", not local)


def memory_copy(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    given = arguments(call.node) if name.removeprefix("__builtin_") in ("memcpy", "memmove") else []
    if len(given) != 3:
        return
    ends = [(unit.type_of(without_casts(each), call), without_casts(each)) for each in given[:2]]
    # A void pointer counts as bytes.
    widths = [1 if kind == CType("void", 1) else kind.pointee_width for kind, _ in ends]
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
        function = unit.function(call.place)
        variable = text(field_of(value, "argument"))
        use = "pointer" if function.only_masks(variable) else "value"
        likely = _widening_is_likely(unit, call, use, pointer, narrow, wide)
        likely = likely and (_is_variable(value) or function.handles_storage)
        likely = likely and not function.only_copies(variable)
    message = (
        f"{name} from {ends[1][0].name!r} to {ends[0][0].name!r} depends on the host's byte order"
    )
    yield CSite(call.place, "EC005", message, likely)


def network_swap(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    """Report htonl and the like on a number whose bytes are also placed by shifts."""
    given = arguments(call.node) if re.fullmatch(r"[nh]to[nh](s|ll?)", name) else []
    if len(given) != 1:
        return
    value = text(without_casts(given[0]))
    value += unit.function(call.place).assigned[value]
    message = f"{name} swaps on little-endian hosts only, but shifts work alike on every host"
    # A hton of assembled bytes is also the right way to fill in a socket address.
    if re.search(r"\]\s*\)*\s*<<\s*(8|24)\b", value):
        yield CSite(call.place, "EC007", message, name.startswith("ntoh"))
    elif name.startswith("hton"):
        target = next((p for p, _ in call.outwards() if p.type != "parenthesized_expression"), None)
        variable = text(field_of(target, "left") or field_of(target, "declarator"))
        if target and (operator(target) == ">>" or unit.function(call.place).splits(variable)):
            yield CSite(call.place, "EC007", message, True)
