"""Memory that is written at one width and read at another: casts, copies, I/O and unions."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.guards import CONVERTS, is_host_test
from endian.lint.c.syntax import arguments, as_cast, bare, callee, operator, part, text
from endian.lint.c.types import CType, written
from endian.lint.c.unit import CSite, Expression, Unit, function_name

# The position of the buffer in each.
_TRANSFERS = dict.fromkeys(["fread", "fwrite", "PyBytes_FromStringAndSize"], 0)
_TRANSFERS |= dict.fromkeys(["read", "write", "pread", "pwrite", "send", "recv", "sendto"], 1)
_TRANSFERS |= dict.fromkeys(["gzread", "gzwrite", "recvfrom"], 1)
_LEAVES = re.compile(r"(?i)write|read|send|recv|hash|update|digest|crc|sha\d|md5|append|PyBytes_")
_STORES = re.compile(
    r"(?i)read|write|load|save|pack|seriali|pars|[de][en]code|hash|digest|crc|checksum|crypt|header"
)
_BITWISE = {"&", "|", "^", "&=", "|=", "^=", "==", "!=", "=", "~", "!"}
_SAME_BYTES = re.compile(r"(?i)~?(0|0x(..)\2*)[ul]*")
_PASSES = {"parenthesized_expression", "pointer_expression", "subscript_expression"}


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
        if likely := _widened(unit, cast, bare(value), old, new):
            message = f"bytes are used as {new.name!r} in the host's byte order"
            yield CSite(cast.place, "EC001", message, likely > 1)
    elif old.width == 1 and max(unit.types.widths_in(new), default=0) > 1:
        message = "bytes are used as a structure, whose fields are in the host's byte order"
        yield CSite(cast.place, "EC001", message, False)
    elif old.name == "void" and new.width > 1 and "int" in new.name.lower():
        if _use(cast) == "shifted" or (_use(cast) == "value" and _named_for_storage(unit, cast)):
            message = f"memory is used as {new.name!r} in the host's byte order"
            yield CSite(cast.place, "EC001", message, False)
    elif new.width == 1 and old.width:
        yield from _narrowed(unit, cast, bare(value), old)
    elif old.width and new.width and _use(cast) != "neutral":
        message = f"{old.name!r} is reached as {new.name!r}, which picks its half by byte order"
        yield CSite(cast.place, "EC003", message, _is_variable(bare(value)))


def _widened(unit: Unit, where: Expression, pointer: Node, old: CType, new: CType) -> int:
    """0 if the order cannot matter, 1 if it may, and 2 if it likely does."""
    use = _use(where)
    if use == "neutral":
        return 0
    if use == "shifted":
        return 2
    root = re.match(r"[\w\s&(]*?(\w+(?:(?:->|\.)\w+)*)", text(pointer))
    name = re.escape(root[1]) if root else "$^"
    code = unit.code_around(where.place)
    if re.search(r"stride|step|PyArray_|npy_intp|alloc\w*\(", code):
        return 1  # A char pointer into an array of wider things.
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


def _use(cast: Expression) -> str:
    """What becomes of a cast pointer: neutral, shifted, value, or pointer if it is not read."""
    use, bitwise = "pointer", False
    for parent, child in cast.outwards():
        sign = operator(parent)
        if parent.type in _PASSES or as_cast(parent):
            use = use if parent.type == "parenthesized_expression" or as_cast(parent) else "value"
        elif parent.type == "argument_list" and parent.parent:
            if as_cast(parent.parent):
                continue
            name = callee(parent.parent)
            if CONVERTS.search(name) or re.search("(?i)popc|prefetch|free|atomic|^_mm|^vld", name):
                return "neutral"
            return use
        elif use == "pointer":
            if sign not in ("+", "-"):
                return "neutral" if parent.type == "binary_expression" else use
        elif sign in ("<<", ">>", "<<=", ">>="):
            return "shifted"
        elif sign in _BITWISE:
            sides = [part(parent, "left"), part(parent, "right")]
            other = next((each for each in sides if each and each != child), None)
            same = other and (_SAME_BYTES.fullmatch(text(other)) or _is_alike(other, cast))
            if same and not re.search("<<|>>", text(other)):
                return "neutral"
            if sign == "=" or (other and bare(other).type == "number_literal"):
                return use
            bitwise = True
        else:
            tested = parent.type in ("if_statement", "while_statement", "condition_clause")
            return "neutral" if tested or (bitwise and sign in ("&&", "||")) else use
    return use


def _is_alike(other: Node, cast: Expression) -> bool:
    """Whether the other operand is read in the same way, so that the order cancels out."""
    parts = as_cast(cast.node)
    mark = callee(cast.place) if cast.place != cast.node else text(parts[0]) if parts else "memcpy"
    return re.sub(r"const|\s", "", mark) in re.sub(r"const|\s", "", text(other))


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
            break
    message = f"{old.name!r} is used as bytes in the host's byte order"
    yield CSite(cast.place, "EC002", message, likely)


def _buffer_of(name: str, call: Node) -> Node | None:
    given = arguments(call)
    is_stream = name in ("read", "write") and len(given) == 2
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
        likely = _widened(unit, call, pointer, narrow, wide) == 2
        likely = likely and (_is_variable(value) or _named_for_storage(unit, call))
    message = (
        f"{name} from {ends[1][0].name!r} to {ends[0][0].name!r} depends on the host's byte order"
    )
    yield CSite(call.place, "EC005", message, likely)


def unions(unit: Unit) -> Iterator[CSite]:
    """A function that uses two members of one union, whose numbers differ in width."""
    records = unit.types.records
    names = {name for each in records.values() if each.is_union for name in each.members}
    uses: dict[tuple[Node, str], list[tuple[Node, CType, bool]]] = defaultdict(list)
    for node in unit.nodes.get("field", ()) if names else ():
        member, owner = text(part(node, "field")), part(node, "argument")
        if member in names and (function := unit.function_at(node)):
            kind = unit.types.of(owner, node.start_byte)
            if kind.name in records and records[kind.name].is_union:
                uses[function, text(owner)].append(
                    (node, unit.types.member(kind, member), _is_written(node))
                )
    for (_, variable), found in uses.items():
        writes = [(node, kind) for node, kind, is_written in found if is_written]
        for node, kind, is_written in found:
            before = [each for each in writes if each[0].start_byte < node.start_byte]
            if is_written or not before:
                continue
            last, other = before[-1]
            mine, theirs = unit.types.widths_in(kind), unit.types.widths_in(other)
            if mine and theirs and mine != theirs and not is_host_test(unit.code_around(node)):
                message = f"{text(node)} reads what {text(last)} wrote, at another width"
                # A tagged union's members are in different branches.
                same_branch = not re.search(
                    rb"\b(case|else)\b", unit.source[last.end_byte : node.start_byte]
                )
                is_probe = re.match(rb"\s*=\s*(1|0x0102\w*)\s*;", unit.source[last.end_byte :][:30])
                if not is_probe:
                    yield CSite(node, "EC004", message, same_branch and variable.isidentifier())
                break


def _is_written(member: Node) -> bool:
    node = member
    while node.parent and node.parent.type in ("subscript_expression", "field_expression"):
        if part(node.parent, "argument") != node:
            return False
        node = node.parent
    return (
        node.parent is not None
        and operator(node.parent) == "="
        and part(node.parent, "left") == node
    )
