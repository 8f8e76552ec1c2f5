"""Check the calls that turn numbers and text into bytes, or back."""

import ast
import re
from collections.abc import Iterator, Sequence

from endian.lint.python.flow import Reach, Site, destination, held_in, is_zero, only_masked, origin
from endian.lint.python.index import ModuleIndex, argument, last_name, receiver
from endian.lint.python.layouts import ElementLayout, Ordering, format_layout
from endian.lint.python.texts import texts

_UNICODE = re.compile(r"(?i)u(tf)?[-_ ]?(16|32)")
STRUCT_CALLS = ("pack", "pack_into", "unpack", "unpack_from", "iter_unpack")


def _struct_layout(index: ModuleIndex, call: ast.AST) -> tuple[ElementLayout, int] | None:
    """Return the format of a call to struct or a `Struct`, and where the other arguments start."""
    if not isinstance(call, ast.Call):
        return None
    if index.is_from(call.func, "struct"):
        return format_layout(index, argument(call, 0)), 1
    if not (owner := receiver(call)):
        return None
    for maker in owner, *index.values(owner):
        if isinstance(maker, ast.Call) and _makes_struct(index, maker):
            return format_layout(index, argument(maker, 0, "format")), 0
    return None


def struct_call(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name, found = index.dotted(call.func).rpartition(".")[2], _struct_layout(index, call)
    if not found or found[0].ordering < Ordering.UNKNOWN:
        return
    layout, skip = found
    if "P" in layout.text:
        return  # A pointer means nothing outside this process.
    data = argument(call, skip, "buffer")
    if "unpack" in name:
        reach = origin(index, data, layout.width)
        if only_masked(index, call):
            return
    else:
        if name == "pack" and call.args[skip:] and all(map(is_zero, call.args[skip:])):
            return
        reach = destination(index, call) if name == "pack" else held_in(index, data)
    if layout.ordering is Ordering.NATIVE:
        # An explicit "@" asks for the host's order.
        needs = Reach.OUTSIDE if layout.text.startswith("@") else Reach.UNKNOWN
        lines = {each.lineno for each in index.values(argument(call, 0) or call)} if skip else ()
        made_on = f", from line {min(lines)}," if len(lines) == 1 else ""
        message = f"struct format {layout}{made_on} is in the host's byte order"
        yield Site(call, "EP001", message, reach, needs)
    else:
        yield Site(call, "EP001", "this struct format may have no byte order", reach, None)


def _makes_struct(index: ModuleIndex, call: ast.Call) -> bool:
    """Whether this is `struct.Struct`, and not another library's class of that name."""
    return last_name(call) == "Struct" and index.is_from(call.func, "struct")


def struct_object(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    """Report a `Struct` whose calls lint cannot see, as in `read = Struct("I").unpack`."""
    if not _makes_struct(index, call):
        return
    parent = index.parent[call]
    layout = format_layout(index, argument(call, 0, "format"))
    bound = last_name(parent) in STRUCT_CALLS and not isinstance(index.parent[parent], ast.Call)
    target = parent.targets[0] if isinstance(parent, ast.Assign) else None
    name = last_name(target) if target else None
    called = not index.methods.get(name or "", set()).isdisjoint(STRUCT_CALLS)
    if layout.ordering is Ordering.NATIVE and (bound or (name and not called)):
        message = f"struct format {layout} is in the host's byte order"
        needs = None if layout.text.startswith("@") else Reach.UNKNOWN
        yield Site(call, "EP001", message, Reach.UNKNOWN, needs)


def integer_bytes(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name = last_name(call)
    # In `int.to_bytes(n, 4, order)`, the number comes before the other arguments.
    first = 1 if name == "to_bytes" and last_name(receiver(call) or call) == "int" else 0
    order = argument(call, first + 1, "byteorder")
    orders = [order, *index.values(order)] if order else []
    if orders and index.dotted(orders[-1]) == "sys.byteorder" and len(orders) < 3:
        if name == "from_bytes":
            reach = origin(index, argument(call, 0, "bytes"), 0)
        elif texts(index, argument(call, first, "length")) == ["1"]:
            return
        else:
            reach = destination(index, call)
        yield Site(call, "EP006", f"{name} is given the host's byte order", reach)


def network_swap(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    """Report htonl and the like on a number that is packed or unpacked with a stated order."""
    if not index.is_from(call.func, "socket") or not call.args:
        return
    name = index.dotted(call.func).rpartition(".")[2]
    for other in (*_number_sources(index, call.args[0]), *_number_uses(index, call)):
        found = _struct_layout(index, other)
        is_stated = found is not None and found[0].ordering is Ordering.STATED
        if isinstance(other, ast.Call) and last_name(other) in ("to_bytes", "from_bytes"):
            order = argument(other, 1, "byteorder")  # It is "big" by default.
            is_stated = order is None or set(texts(index, order)) <= {"little", "big"}
        elif isinstance(other, ast.BinOp) and isinstance(other.op, ast.RShift):
            # Shifting suits a number in host order, which is what ntohl gives, but not htonl.
            is_stated = name.startswith("hton") and other is not call.args[0]
        if is_stated:
            message = (
                f"{name} swaps on little-endian hosts only, "
                f"but line {other.lineno} already fixes the order of the bytes"
            )
            yield Site(call, "EP010", message, Reach.FIXED)
            return


def _number_sources(index: ModuleIndex, node: ast.expr, depth: int = 4) -> Iterator[ast.expr]:
    yield node
    match node:
        case ast.Subscript(inner) | ast.BinOp(inner, ast.BitAnd()):
            earlier = [inner]
        case _:
            earlier = index.values(node)[:4]
    if depth:
        for each in earlier:
            yield from _number_sources(index, each, depth - 1)


def _number_uses(index: ModuleIndex, node: ast.AST, depth: int = 5) -> Iterator[ast.expr]:
    later: Sequence[ast.AST] = ()
    match parent := index.parent[node]:
        case ast.Call():
            yield parent
        case ast.Assign([target, *_]) | ast.AnnAssign(target) if target is not node:
            later = index.later_uses(target)
        case ast.Return():
            later = index.callers(index.scope[node])
        case ast.BinOp(_, ast.RShift()):
            yield parent
        case ast.Attribute() | ast.BinOp(_, ast.BitAnd()) | ast.IfExp() | ast.Starred():
            later = [parent]
        case ast.List() | ast.Tuple() | ast.ListComp() | ast.GeneratorExp():
            later = [parent]
    if depth:
        for each in later[:6]:
            yield from _number_uses(index, each, depth - 1)


def wide_text(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name = last_name(call)
    is_method = name in ("encode", "decode") and not index.is_from(call.func, "codecs")
    position = 0 if is_method else {"open": 2}.get(name, 1)
    codecs = texts(index, argument(call, position, "encoding"))
    if not all(map(_UNICODE.fullmatch, codecs)):
        return
    codec, parent = codecs[0], index.parent[call]
    data = receiver(call) if is_method else argument(call, 0)
    if name == "open":
        message = f"{codec!r} writes the host's byte order, and assumes it if there is no BOM"
        yield Site(call, "EP008", message, Reach.OUTSIDE, None)
    elif name in ("decode", "str"):
        values = [data, *index.values(data)] if data else []
        if any(last_name(each) == "encode" for each in values):
            return
        # A whole file has a BOM; a field inside one seldom does.
        part = any(
            isinstance(e, ast.Subscript) or (last_name(e) == "read" and getattr(e, "args", 0))
            for e in values
        )
        message = f"{codec!r} assumes the host's byte order if there is no BOM"
        yield Site(call, "EP008", message, Reach.OUTSIDE, Reach.UNKNOWN if part else None)
    else:
        # The BOM states the order, which helps only while the bytes are kept whole.
        target = parent.targets[0] if isinstance(parent, ast.Assign) else None
        users = [index.parent[each] for each in (index.later_uses(target) if target else [call])]
        if all(last_name(each) in ("len", "decode") for each in users):
            return
        broken = destination(index, call) is Reach.FIXED or any(
            isinstance(each, ast.Subscript)
            or last_name(index.parent[each]) == "join"
            or re.fullmatch(r"md\d|sha\d+|update|hex|hexlify", last_name(each))
            for each in users
        )
        message = f"{codec!r} encodes in the host's byte order"
        yield Site(call, "EP008", message, Reach.FIXED, Reach.UNKNOWN if broken else None)
