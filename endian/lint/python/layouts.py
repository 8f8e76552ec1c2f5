"""Work out whether a struct format, a dtype, an array or a ctypes type is in the host's order."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from endian.lint.python.index import ModuleIndex, argument, last_name, receiver
from endian.lint.python.texts import COUNT, HOLE, texts


class Ordering(IntEnum):
    BYTES = 0
    STATED = 1
    UNKNOWN = 2
    NATIVE = 3


@dataclass(frozen=True)
class ElementLayout:
    ordering: Ordering
    text: str = ""
    width: int = 0
    """The size of one number in bytes, or 0 if it is unknown or varies."""
    is_one_of_many: bool = False
    """Whether the value may also have other layouts, of other widths."""

    def __str__(self) -> str:
        shown = repr(self.text.replace(COUNT, "{n}").replace(HOLE, "..."))
        return f"{shown} or the like" if self.is_one_of_many else shown


UNKNOWN = ElementLayout(Ordering.UNKNOWN)
BYTES = ElementLayout(Ordering.BYTES, "uint8", 1)

_CODES = {2: "hHe", 4: "iIfFuw", 8: "lLqQnNdDP"}
_NAMES = {
    2: "short ushort half bfloat16",
    4: "intc uintc single csingle",
    8: "int int_ uint intp uintp long ulong longlong ulonglong float float_ double complex cdouble",
}
_WIDTHS = {code: width for width, codes in _CODES.items() for code in codes}
_WIDTHS |= {name: width for width, names in _NAMES.items() for name in names.split()}
_ONE_BYTE = re.compile(r"[bBc?]|u?byte|bool_?|[uib]1|u?int8|[SVa][\d#…]*|bytes_?|void|float8\w*")
_SIZED = re.compile(r"(u?int|float|complex|[uifc])(\d+|…|#)")
# Where each of NumPy's constructors takes its dtype, and whether that is float64 if left out.
_MAKERS = dict.fromkeys(["zeros", "ones", "empty", "frombuffer", "fromfile", "ndarray"], (1, True))
_MAKERS |= dict.fromkeys(
    ["array", "asarray", "asanyarray", "ascontiguousarray", "require", "fromiter", "fromstring"],
    (1, False),
)
_MAKERS |= {"full": (2, False), "arange": (3, False), "linspace": (5, True), "memmap": (1, False)}
SAME_TYPE = {"reshape", "ravel", "flatten", "copy", "transpose", "squeeze", "byteswap", "clip"}
SAME_TYPE |= {"numpy", "cpu", "detach", "contiguous"}
_C_NUMBER = re.compile(r"c_(u?(short|int(16|32|64)?|long(long)?)|float|double|s?size_t)")


def merged(layouts: Iterable[ElementLayout]) -> ElementLayout:
    """Combine the layouts that a value may have. One that states its order wins."""
    found = list(layouts) or [UNKNOWN]
    if stated := [each for each in found if each.ordering is Ordering.STATED]:
        return stated[0]
    worst = max(found, key=lambda each: each.ordering)
    same = all(each.width == worst.width for each in found)
    return worst if same else ElementLayout(worst.ordering, worst.text, 0, True)


def format_layout(index: ModuleIndex, node: ast.AST | None) -> ElementLayout:
    return merged(map(_of_format, texts(index, node)))


def _of_format(text: str) -> ElementLayout:
    text = text.strip()
    widths = {_WIDTHS.get(code, 1) for code in text if code.isalpha()}
    width = min(widths) if len(widths) == 1 else 0
    if any(mark in text for mark in "<>!"):
        return ElementLayout(Ordering.STATED, text, width)
    if text.startswith(HOLE):
        return UNKNOWN
    if widths <= {1}:
        return UNKNOWN if re.search(f"{HOLE}(?![a-zA-Z])", text) else BYTES
    return ElementLayout(Ordering.NATIVE, text, width)


def dtype_layout(index: ModuleIndex, node: ast.AST | None, depth: int = 3) -> ElementLayout:
    if isinstance(node, ast.Attribute) and node.attr == "dtype" and not index.values(node):
        return array_layout(index, node.value, min(depth - 1, 2))
    return merged(map(_of_dtype, filter(None, texts(index, node))))


def _of_dtype(text: str) -> ElementLayout:
    if "," in text:
        worst = max(map(_of_dtype, text.split(",")), key=lambda each: each.ordering)
        return ElementLayout(worst.ordering, "record")
    name = text.strip().lstrip(f"<>=|0123456789{COUNT}")
    if _ONE_BYTE.fullmatch(name):
        return BYTES
    width = _WIDTHS.get(name, 0)
    if (sized := _SIZED.fullmatch(name)) and sized[2].isdigit():
        width = int(sized[2][:4])
        if len(sized[1]) > 1:
            width //= 8  # "int32" counts bits, and "i4" counts bytes.
        if name.startswith("c"):
            width //= 2  # A complex number is two numbers.
        if not width:
            return BYTES
    if text.strip().startswith(("<", ">")):
        return ElementLayout(Ordering.STATED, text, width)
    return ElementLayout(Ordering.NATIVE, text, width) if width or sized else UNKNOWN


def array_layout(index: ModuleIndex, node: ast.AST | None, depth: int = 6) -> ElementLayout:
    """Return the layout of the elements of a NumPy array, an `array.array` or a memoryview."""
    if node is None or not depth:
        return UNKNOWN
    match node:
        case ast.Subscript(inner) | ast.Attribute(inner, "T" | "data" | "flat"):
            if (layout := array_layout(index, inner, depth - 1)) != UNKNOWN:
                return layout
        case ast.Call():
            name = last_name(node)
            if is_stdlib_array(index, node) or (name == "cast" and receiver(node)):
                return dtype_layout(index, argument(node, 0, "format"), depth)
            if name in ("astype", "view") and receiver(node):
                return dtype_layout(index, argument(node, 0, "dtype"), depth)
            if name == "newbyteorder":
                return dtype_layout(index, node, depth)
            if name in ("bytes", "bytearray", "packbits", "read"):
                return BYTES
            if name == "memoryview":
                return array_layout(index, argument(node, 0), depth - 1)
            if index.is_from(node.func, "numpy") and not index.values(node):
                return _made_by_numpy(index, node, depth)
            if name in SAME_TYPE:
                return array_layout(index, receiver(node), depth - 1)
    return merged(array_layout(index, each, depth - 1) for each in index.values(node)[:4])


def _made_by_numpy(index: ModuleIndex, call: ast.Call, depth: int) -> ElementLayout:
    name = last_name(call)
    position, is_float = _MAKERS.get(name, (None, name in ("rand", "randn", "random")))
    if dtype := argument(call, position, "dtype"):
        return dtype_layout(index, dtype, depth)
    first = argument(call, 0)
    if is_float:
        return ElementLayout(Ordering.NATIVE, "float64", 8)
    if name == "memmap" or (isinstance(first, ast.List) and not first.elts):
        return BYTES
    if name == "arange" or (name in ("array", "asarray") and isinstance(first, ast.List)):
        return ElementLayout(Ordering.NATIVE, "int64 or float64", 8)
    if name in _MAKERS or name in SAME_TYPE:
        return array_layout(index, first, depth - 1)
    return _of_dtype(name) if len(name) > 1 else UNKNOWN


def is_stdlib_array(index: ModuleIndex, call: ast.Call) -> bool:
    return index.dotted(call.func).endswith("array.array") or (
        last_name(call) == "array" and index.is_from(call.func, "array")
    )


def ctype_layout(index: ModuleIndex, node: ast.AST, depth: int = 5) -> ElementLayout:
    """Return the layout of a ctypes type, or of an instance of one."""
    name = last_name(node)
    if not depth:
        return UNKNOWN
    match node:
        case ast.BinOp(inner, ast.Mult()) | ast.Call(ast.BinOp(inner, ast.Mult())):
            return ctype_layout(index, inner, depth - 1)
    if name.startswith("c_"):
        return ElementLayout(Ordering.NATIVE, name) if _C_NUMBER.fullmatch(name) else BYTES
    if name.endswith(("EndianStructure", "EndianUnion", "_le__", "_be__")):
        return ElementLayout(Ordering.STATED)
    if name in ("Structure", "Union") and index.is_from(getattr(node, "func", node), "ctypes"):
        return ElementLayout(Ordering.NATIVE, name)
    if definition := index.classes.get(name):
        base = merged(ctype_layout(index, each, depth - 1) for each in definition.bases)
        if base.ordering is not Ordering.NATIVE:
            return base
        pairs = [each.elts for each in ast.walk(definition) if isinstance(each, ast.Tuple)]
        fields = [ctype_layout(index, pair[1], depth - 1) for pair in pairs if pair[1:]]
        only_bytes = fields and all(each.ordering < Ordering.UNKNOWN for each in fields)
        return BYTES if only_bytes else ElementLayout(Ordering.NATIVE, name)
    return merged(ctype_layout(index, each, depth - 1) for each in index.values(node)[:4])
