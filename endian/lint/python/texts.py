"""Work out the strings that an expression may evaluate to, within its module."""

import ast
import re
from collections.abc import Iterable
from itertools import islice, product

from endian.lint.python.index import ModuleIndex, argument, last_name

HOLE = "…"
"""Stands for a part that is not known."""
COUNT = "#"
"""Stands for a number that is not known."""
_MOST = 24
_PERCENT = re.compile(r"%[-0-9.]*([a-z])")
_BRACES = re.compile(r"\{([^{}]*)\}")
_NUMBER_NAME = re.compile(r"(?i)^(n|num_?\w*|\w*(count|len|length|size))$")


def texts(index: ModuleIndex, node: ast.AST | None, depth: int = 7) -> list[str]:
    """Return at least one string. `np.int16` gives its name, and a record its fields' types."""
    found = _texts(index, node, depth - 1) if node and depth else ()
    return list(dict.fromkeys(islice(found, _MOST))) or [HOLE]


def _texts(index: ModuleIndex, node: ast.AST, depth: int) -> Iterable[str]:
    def of(*nodes: ast.AST | None) -> list[str]:
        return [text for each in nodes[:_MOST] for text in texts(index, each, depth)]

    match node:
        case ast.Constant(bytes(value)):
            return [value.decode("latin-1")]
        case ast.Constant(str(value) | int(value)):
            return [str(value)]
        case ast.Constant(None):
            return [""]
        case ast.JoinedStr(parts):
            return _joined(map(of, parts))
        case ast.FormattedValue(value):
            return of(value)
        case ast.BinOp(left, ast.Add(), right):
            return _joined([of(left), of(right)])
        case ast.BinOp(left, ast.Mult(), right):
            sides = [text for text in of(left, right) if re.search("[a-zA-Z]", text)]
            return [COUNT + text for text in sides] or [COUNT]
        case ast.BinOp(left, ast.Mod(), right):
            values = right.elts if isinstance(right, ast.Tuple) else [right]
            return [t for each in of(left) for t in _filled(each, _PERCENT, map(of, values))]
        case ast.BinOp() | ast.Call(ast.Name("len" | "int")):
            return [COUNT]
        case ast.Call(ast.Attribute(template, "format"), values):
            return [t for each in of(template) for t in _filled(each, _BRACES, map(of, values))]
        case ast.Call(ast.Attribute(_, "newbyteorder")):
            return [f"={HOLE}" if of(argument(node, 0)) == ["="] else f"<{HOLE}"]
        case ast.Call(ast.Attribute(table, "get")):
            return of(*_members(index, table, depth))
        case ast.Call() if last_name(node) in ("dtype", "str"):
            return of(argument(node, 0, "dtype"))
        case ast.Subscript(table, key) if not isinstance(key, ast.Slice):
            return of(*_members(index, table, depth, key))
        case ast.IfExp():
            return of(node.body, node.orelse)
        case ast.BoolOp(_, values):
            return of(*values)
        case ast.List(fields):
            types = [
                each.elts[1] for each in fields if isinstance(each, ast.Tuple) and each.elts[1:]
            ]
            return [",".join(of(*types))] if types else []
        case ast.Name("int" | "float" | "complex" | "bool"):
            return [node.id]
        case ast.Name() | ast.Attribute() if index.dotted(node).startswith(("numpy.", "torch.")):
            return [last_name(node)]
    values, name = index.values(node), last_name(node)
    unknown = [COUNT] if _NUMBER_NAME.match(name) else [HOLE]
    owner = index.owner(node) if isinstance(node, ast.Name) else None
    if owner and name in owner.parameters:
        return of(*values, *index.passed_as(owner, name)[:6]) + unknown
    return of(*values) or unknown


def _members(
    index: ModuleIndex, table: ast.AST, depth: int, key: ast.expr | None = None
) -> list[ast.expr]:
    match table, key:
        case ast.List(values) | ast.Tuple(values), ast.Constant(int(at)):
            return values[at : at + 1]
        case ast.Dict(_, values) | ast.List(values) | ast.Tuple(values), _:
            return values
        case ast.Call(ast.Name("dict"), _, keywords), _:
            return [each.value for each in keywords]
        case ast.Subscript(outer, outer_key), _:
            tables = _members(index, outer, depth - 1, outer_key)[:_MOST]
        case _:
            tables = index.values(table)[:4] if depth > 0 else []
    return [member for each in tables for member in _members(index, each, depth - 2, key)]


def _joined(parts: Iterable[list[str]]) -> list[str]:
    return ["".join(each)[:200] for each in islice(product(*parts), _MOST)]


def _filled(template: str, slots: re.Pattern[str], values: Iterable[list[str]]) -> list[str]:
    remaining = iter(values)
    parts = []
    for at, piece in enumerate(slots.split(template)):
        if at % 2 == 0:
            parts.append([piece])
        else:
            value = next(remaining, [HOLE])
            parts.append([COUNT] if piece.endswith(("d", "i")) and value == [HOLE] else value)
    return _joined(parts)
