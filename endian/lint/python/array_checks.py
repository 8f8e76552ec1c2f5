"""Check the calls that turn arrays and ctypes objects into bytes, or back."""

import ast
import re
from collections.abc import Iterator

from endian.lint.python.flow import Reach, Site, destination, is_zero, origin
from endian.lint.python.index import ModuleIndex, argument, last_name, receiver
from endian.lint.python.layouts import (
    SAME_TYPE,
    ElementLayout,
    Ordering,
    array_layout,
    ctype_layout,
    dtype_layout,
    is_stdlib_array,
    merged,
)


def _array_site(node: ast.expr, rule: str, layout: ElementLayout, reach: Reach) -> Iterator[Site]:
    verb = "bytes are read as {}" if rule == "EP002" else "{} is turned into bytes"
    if layout.ordering is Ordering.NATIVE:
        what = verb.format(f"an array of {layout}")
        yield Site(node, rule, f"{what} in the host's byte order", reach)
    elif layout.ordering is Ordering.UNKNOWN:
        what = verb.format("an array")
        yield Site(node, rule, f"{what}, whose type may be in the host's byte order", reach, None)


def array_from_bytes(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name, data = last_name(call), argument(call, 0, "buffer", "file", "filename", "string")
    if is_stdlib_array(index, call):
        layout, data = array_layout(index, call), argument(call, 1)
        if not _is_bytes(index, data):
            return
    elif index.is_from(call.func, "numpy") or index.is_from(call.func, "torch"):
        data = argument(call, 2, "buffer") if name == "ndarray" else data
        is_text = name in ("fromfile", "fromstring") and argument(call, 3, "sep")
        if name == "array" or data is None or is_text:
            return
        layout = array_layout(index, call)
        if index.is_from(call.func, "torch"):
            layout = dtype_layout(index, argument(call, 1, "dtype"))
    elif name == "cast" and receiver(call) and len(call.args) + len(call.keywords) < 3:
        layout, data = array_layout(index, call), receiver(call)
        if layout.ordering is not Ordering.NATIVE or len(layout.text) > 2:
            return
    elif name in ("frombytes", "fromstring", "fromfile"):
        layout = array_layout(index, receiver(call))
        if layout.ordering is not Ordering.NATIVE:
            return
    else:
        return
    parent = index.parent[call]
    if last_name(parent) == "byteswap":
        return  # `unconditional_swap` checks this call together with the swap.
    if isinstance(parent, ast.Expr) and index.is_from(call.func, "numpy"):
        return  # It only skips some bytes.
    from_file = name in ("fromfile", "memmap")
    reach = Reach.OUTSIDE if from_file else origin(index, data, layout.width)
    yield from _array_site(call, "EP002", layout, reach)


def _is_bytes(index: ModuleIndex, node: ast.expr | None) -> bool:
    """Whether the initializer of an `array.array` is bytes rather than numbers."""
    if node is None or isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp):
        return False
    if origin(index, node, -1) >= Reach.OUTSIDE:
        return True
    while isinstance(node, ast.Subscript):
        node = node.value
    parameter = index.scope[node].parameters.get(last_name(node))
    if parameter and parameter.annotation:
        return "byte" in ast.unparse(parameter.annotation)
    named = re.search(r"(?i)bytes|buf|raw|blob|payload|^data$|chunk", last_name(node))
    return bool(named) and not any(
        isinstance(e, ast.List | ast.ListComp) for e in index.values(node)
    )


def array_to_bytes(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    name, array = last_name(call), receiver(call)
    if (
        array is None
        or last_name(array) == "self"
        or (name == "tofile" and argument(call, 1, "sep"))
    ):
        return
    if last_name(array) == "byteswap" or is_zero(array):
        return  # `unconditional_swap` checks a swapped array.
    layout = array_layout(index, array)
    if name == "tostring" and layout.ordering is not Ordering.NATIVE:
        return  # XML libraries have one too.
    reach = Reach.OUTSIDE if name == "tofile" else destination(index, call)
    if layout.ordering is Ordering.UNKNOWN and reach >= Reach.OUTSIDE and _any_array(index, array):
        message = "an array is stored or sent in its own byte order, which is the host's by default"
        yield Site(call, "EP003", message, Reach.UNKNOWN)
    else:
        yield from _array_site(call, "EP003", layout, reach)


def _any_array(index: ModuleIndex, node: ast.expr) -> bool:
    """Whether `node` is a parameter that may be any NumPy array, and its order is not recorded."""
    scope = index.scope[node]
    while inner := receiver(node) if last_name(node) in SAME_TYPE else None:
        node = inner
    if not isinstance(node, ast.Name) or not (parameter := scope.parameters.get(node.id)):
        return False
    if index.values(node) or index.users(node) & {"dtype", "astype"}:
        return False
    if parameter.annotation:
        return bool(re.search("(?i)ndarray", ast.unparse(parameter.annotation)))
    passed = merged(array_layout(index, each) for each in index.passed_as(scope, node.id))
    return passed.ordering >= Ordering.UNKNOWN and "numpy" in index.imports.values()


def array_data(index: ModuleIndex, node: ast.Attribute) -> Iterator[Site]:
    if isinstance(node.ctx, ast.Load) and _is_array(index, node.value):
        reach = destination(index, node)
        if reach >= Reach.OUTSIDE or last_name(index.parent[node]) == "bytes":
            yield from _array_site(node, "EP003", array_layout(index, node.value), reach)


def _is_array(index: ModuleIndex, node: ast.expr) -> bool:
    if isinstance(node, ast.Name) and index.users(node) & {"dtype", "itemsize"}:
        return True
    return array_layout(index, node).ordering is Ordering.NATIVE


def whole_buffer(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    """Report an array or a ctypes object that is passed as a buffer."""
    name, value = last_name(call), argument(call, 0)
    if not isinstance(value, ast.Name | ast.Call | ast.Attribute) or last_name(value) == "data":
        return
    reach = destination(index, call) if name in ("bytes", "bytearray") else Reach.OUTSIDE
    filled = name in ("readinto", "recv_into")
    if (layout := array_layout(index, value)).ordering is Ordering.NATIVE:
        yield from _array_site(call, "EP002" if filled else "EP003", layout, reach)
    elif (layout := ctype_layout(index, value)).ordering is Ordering.NATIVE:
        verb = "filled from" if filled else "turned into"
        yield Site(call, "EP005", f"{layout.text} is {verb} bytes in the host's byte order", reach)


def ctype_from_bytes(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    if not (owner := receiver(call)):
        return
    if last_name(owner) == "cls":
        classes = (e for e in index.ancestors(call) if isinstance(e, ast.ClassDef))
        owner = next((ast.Name(each.name) for each in classes), owner)
    layout, reach = ctype_layout(index, owner), origin(index, argument(call, 0), 0)
    if layout.ordering is Ordering.NATIVE:
        # from_buffer shares memory, as code that calls C does.
        needs = Reach.UNKNOWN if last_name(call).endswith("copy") else Reach.OUTSIDE
        message = f"{layout.text} is filled from bytes in the host's byte order"
        yield Site(call, "EP005", message, reach, needs)
    elif layout.ordering is Ordering.UNKNOWN and last_name(call).endswith("copy"):
        yield Site(call, "EP005", "this ctypes type may be in the host's byte order", reach, None)


def array_view(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    old, new = array_layout(index, receiver(call)), array_layout(index, call)
    if {old.ordering, new.ordering} == {Ordering.STATED, Ordering.NATIVE}:
        # With no argument, newbyteorder gives the opposite order on any host.
        if not re.search(r"newbyteorder\(('S')?\)", ast.unparse(call)):
            message = f"viewing {old} as {new} mixes a stated byte order with the host's"
            yield Site(call, "EP004", message, Reach.FIXED)
        return
    if not new.width or old.width == new.width:
        return
    wider = new if new.width > old.width else old
    if old.width and wider.ordering is Ordering.NATIVE:
        reach = destination(index, call)
        if wider is new:
            reach = max(origin(index, receiver(call), 0), reach, Reach.UNKNOWN)
        message = f"viewing {old} as {new} depends on the host's byte order"
        yield Site(call, "EP004", message, reach)
    elif old.ordering is Ordering.UNKNOWN and new.ordering is not Ordering.STATED:
        message = f"a view as {new} depends on the host's byte order, if the width changes"
        yield Site(call, "EP004", message, Reach.UNKNOWN, None)


def unconditional_swap(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    statement = index.statement(call)
    # With newbyteorder the values stay the same. From a stated order, the bytes are known.
    keeps = any(last_name(each) == "newbyteorder" for each in ast.walk(statement))
    array = receiver(call)
    if keeps or not array or array_layout(index, array).ordering < Ordering.UNKNOWN:
        return
    if {last_name(index.parent[call]), last_name(array)} <= {"frombuffer", "view", "tobytes"}:
        return  # From bytes to bytes, which is the same on any host.
    later = index.later_uses(array)
    if isinstance(statement, ast.Expr) and statement.value is call:
        # An array that is swapped in place and never read is swapped for the sake of its buffer.
        meant = isinstance(array, ast.Name) and all(
            last_name(index.parent[each]) == "byteswap" for each in later
        )
    else:
        # Code that keeps both the swapped and the original array is trying each of them.
        targets = getattr(statement, "targets", ())
        renamed = any(last_name(each) != last_name(array) for each in targets)
        meant = renamed and isinstance(array, ast.Name) and bool(later)
    reach = max(destination(index, call), Reach.UNKNOWN)
    message = "bytes are swapped whatever the host's byte order is"
    yield Site(call, "EP007", message, reach, None if meant else Reach.UNKNOWN)


def raw_tensor(index: ModuleIndex, call: ast.Call) -> Iterator[Site]:
    raw, values = argument(call, 4, "raw"), argument(call, 3, "vals")
    if not values or not isinstance(raw, ast.Constant) or not raw.value:
        return
    if re.search("INT[248]$|BOOL|FLOAT[48]", last_name(argument(call, 1, "data_type") or call)):
        return
    for each in (values, *index.values(values)):
        is_native = array_layout(index, receiver(each)).ordering >= Ordering.UNKNOWN
        if is_native and last_name(each) in ("tobytes", "tostring"):
            message = "raw=True needs little-endian bytes, and these are in the host's order"
            yield Site(call, "EP009", message, Reach.FIXED)
            return
