"""CPython's C API: codes that must match a variable's width, and the names that Python sees."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.syntax import without_casts
from endian.lint.c.types import CType
from endian.lint.c.unit import CSite, Expression, Unit
from endian.lint.nodes import arguments, children, field_of, operator, text

# The positions of the format and of the first variable.
_PARSERS = {"PyArg_Parse": (1, 2), "PyArg_ParseTuple": (1, 2)}
_PARSERS |= {"PyArg_ParseTupleAndKeywords": (2, 4)}
_BUILDERS = {"Py_BuildValue": (0, 1), "PyObject_CallFunction": (1, 2)}
_BUILDERS |= {"PyObject_CallMethod": (2, 3)}
_CODES = {1: "bBc", 2: "hH", 4: "iIfpC", 8: "lkLKnd#"}
_WIDTHS = {code: width for width, codes in _CODES.items() for code in codes}
_MEMBERS = {1: "BYTE UBYTE CHAR BOOL", 2: "SHORT USHORT", 4: "INT UINT FLOAT"}
_MEMBERS |= {8: "LONG ULONG LONGLONG ULONGLONG PYSSIZET DOUBLE"}
_MEMBER_WIDTHS = {f"T_{name}": width for width, names in _MEMBERS.items() for name in names.split()}
_UNIT = re.compile(r"e[st]|[A-Za-z]\*?|[#!&]")
_OFFSET = re.compile(r"offsetof\s*\(\s*(?:struct\s+)?(\w+)\s*,\s*(\w+)\s*\)")
_SLOTS = {"subscript": "getitem", "item": "getitem", "length": "len", "iternext": "next"}
_SLOTS |= {"ass_subscript": "setitem", "ass_item": "setitem", "multiply": "mul", "subtract": "sub"}
_SLOTS |= {"richcompare": "eq", "concat": "add", "repeat": "mul"}
_SLOT = re.compile(
    rb"(?:\.|Py_)(?:tp|nb|sq|mp)_(\w+)\s*[=,]\s*(?:\([\w *]+\))?\s*&?(\w+)"
    rb"|\b(\w+),[ \t]*/\* *(?:tp|nb|sq|mp)_(\w+)"
)


def format_codes(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    if not (positions := _PARSERS.get(name) or _BUILDERS.get(name)):
        return
    given = arguments(call.node)
    literal = text(given[positions[0]]) if positions[0] < len(given) else ""
    if declared := unit.types.declaration(literal, call.place.start_byte):
        literal = text(declared[0]).partition("=")[2].strip("; \n")
    if not re.fullmatch(r'("[^"]*"\s*)+', literal):
        return
    units = _UNIT.findall(re.split("[:;]", literal)[0] if name in _PARSERS else literal)
    codes = []
    for code in units:
        codes.append(code)
        if code in ("es", "et"):  # These take an encoding as well as a variable.
            codes.append(code)
    values = given[positions[1] :]
    if len(codes) != len(values):
        return
    for code, value in zip(codes, values, strict=True):
        needed = _WIDTHS.get(code, 0)
        if name in _PARSERS:
            kind = unit.type_of(without_casts(value), call)
            width = kind.pointee_width
            # Before Python 3.10, a length was an int unless this was defined.
            likely = code != "#" or b"PY_SSIZE_T_CLEAN" in unit.source or width != 4
        else:
            # Arguments are promoted, and a narrower code only truncates, on any host.
            kind = unit.type_of(value, call)
            if not (kind.width and needed) or kind.depth or code in "fd":
                continue
            width, needed = max(kind.width, 4), max(needed, 4)
            likely = needed > width and code != "#"
        if needed and width and needed != width:
            variable = text(field_of(value, "argument") if operator(value) == "&" else value)
            yield CSite(call.place, "EC006", _mismatch(code, needed, variable, kind), likely)


def order_flag(unit: Unit, name: str, call: Expression) -> Iterator[CSite]:
    """Report the host's order given as the `little_endian` flag of CPython's converters."""
    if re.fullmatch(r"_?PyFloat_(Pack|Unpack)[248]|_PyLong_(As|From)ByteArray", name):
        for flag in map(text, arguments(call.node)):
            if flag == "PY_BIG_ENDIAN":
                yield CSite(
                    call.place, "EC002", f"{name} uses the opposite of the host's order", True
                )
            elif flag == "PY_LITTLE_ENDIAN":
                yield CSite(call.place, "EC002", f"{name} is given the host's byte order", False)


def member_codes(unit: Unit) -> Iterator[CSite]:
    if b"offsetof" not in unit.source:
        return
    for row in unit.nodes.get("list", ()):
        cells = [text(field_of(each, "value") or each) for each in children(row)[:3]]
        if len(cells) == 3 and (offset := _OFFSET.fullmatch(cells[2])):
            needed = _MEMBER_WIDTHS.get(cells[1].removeprefix("Py_"))
            kind = unit.types.member(CType(offset[1]), offset[2])
            if needed and kind.width and not kind.depth and needed != kind.width:
                yield CSite(row, "EC006", _mismatch(cells[1], needed, offset[2], kind), True)


def _mismatch(code: str, needed: int, variable: str, kind: CType) -> str:
    return (
        f"code {code!r} has width {needed}, but {variable} is {kind.name!r}, of width {kind.width}"
    )


def exported_names(unit: Unit) -> Iterator[tuple[str, str]]:
    """Yield pairs of a Python name and a C name, from method tables, slots and `def` calls."""
    rows: list[list[Node]] = []
    if b"Def" in unit.source:
        rows += [children(each)[:3] for each in unit.nodes.get("list", ()) if each.child_count < 14]
    rows += [arguments(call)[:2] for name, call in unit.calls if name.startswith("def")]
    for row in rows:
        cells = [field_of(each, "value") or each if "pair" in each.type else each for each in row]
        if cells and cells[0].type == "string_literal":
            for cell in cells[1:]:
                names = re.findall(r"\w+", text(cell))
                if names and cell.type not in ("string_literal", "lambda_expression"):
                    yield text(cells[0]).strip('"'), names[-1]
    if b"PyType" not in unit.source:
        return
    for found in _SLOT.finditer(unit.source):
        slot, function = (found[1] or found[4]).decode(), (found[2] or found[3]).decode()
        plain = slot.removeprefix("inplace_")
        prefix = "" if plain == slot else "i"
        yield f"__{prefix}{_SLOTS.get(plain, plain)}__", function
