"""The calls that turn numbers and text into bytes, or back."""

import ast
import re
from collections.abc import Iterator

from endian.lint.python.flow import Reach, Site, destination, held_in, is_zero, only_masked, origin
from endian.lint.python.index import ModuleIndex, argument, last_name, receiver
from endian.lint.python.layouts import Ordering, format_layout
from endian.lint.python.texts import texts

_UNICODE = re.compile(r"(?i)u(tf)?[-_ ]?(16|32)")
STRUCT_CALLS = ("pack", "pack_into", "unpack", "unpack_from", "iter_unpack")


def struct_call(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name, skip = index.dotted(call.func).rpartition(".")[2], 1
    if index.is_from(call.func, "struct"):
        layout = format_layout(index, argument(call, 0))
    else:
        owner = receiver(call)
        makers = [owner, *index.values(owner)] if owner else []
        made = [e for e in makers if isinstance(e, ast.Call) and _makes_struct(index, e)]
        if not made:
            return
        layout, skip = format_layout(index, argument(made[0], 0, "format")), 0
    if layout.ordering < Ordering.UNKNOWN:
        return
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
        # Whoever writes "@" has chosen the host's order.
        needs = Reach.OUTSIDE if layout.text.startswith("@") else Reach.UNKNOWN
        lines = {each.lineno for each in index.values(argument(call, 0) or call)} if skip else ()
        made_on = f", from line {min(lines)}," if len(lines) == 1 else ""
        message = f"struct format {layout}{made_on} is in the host's byte order"
        yield Site(call, "EP001", message, reach, needs)
    else:
        yield Site(call, "EP001", "this struct format may have no byte order", reach, None)


def _makes_struct(index: ModuleIndex, call: ast.Call) -> bool:
    """Other libraries have a class of that name."""
    return last_name(call) == "Struct" and index.is_from(call.func, "struct")


def struct_object(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    """`read = Struct("I").unpack`, whose calls are not followed."""
    if not _makes_struct(index, call):
        return
    parent = index.parent[call]
    layout = format_layout(index, argument(call, 0, "format"))
    bound = last_name(parent) in STRUCT_CALLS and not isinstance(index.parent[parent], ast.Call)
    target = parent.targets[0] if isinstance(parent, ast.Assign) else None
    name = last_name(target) if target else None
    called = any(
        last_name(each) in STRUCT_CALLS and last_name(receiver(each) or call) == name
        for each in (index.calls if name and layout.ordering is Ordering.NATIVE else ())
    )
    if layout.ordering is Ordering.NATIVE and (bound or (name and not called)):
        message = f"struct format {layout} is in the host's byte order"
        needs = None if layout.text.startswith("@") else Reach.UNKNOWN
        yield Site(call, "EP001", message, Reach.UNKNOWN, needs)


def integer_bytes(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name = last_name(call)
    unbound = name == "to_bytes" and last_name(receiver(call) or call) == "int"
    order = argument(call, 1 + unbound, "byteorder")
    orders = [order, *index.values(order)] if order else []
    if orders and index.dotted(orders[-1]) == "sys.byteorder" and len(orders) < 3:
        if name == "from_bytes":
            reach = origin(index, argument(call, 0, "bytes"), 0)
        elif texts(index, argument(call, unbound, "length")) == ["1"]:
            return
        else:
            reach = destination(index, call)
        yield Site(call, "EP006", f"{name} is given the host's byte order", reach)


def wide_text(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name = last_name(call)
    is_method = name in ("encode", "decode") and not index.is_from(call.func, "codecs")
    position = 0 if is_method else 2 if name == "open" else 1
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
        # Whole, the bytes say their order. Cut, joined, hashed or compared, they do not.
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
