"""A file's statements: what each reads, writes and applies."""

import ast
import warnings
from collections.abc import Iterator
from copy import copy
from io import FileIO
from typing import Any, NamedTuple

from .operations import HOST_ORDER, SOMETIMES

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.In: "contains",
    ast.NotIn: "contains",
}
_SUBSCRIPTS = {ast.Load: "__getitem__", ast.Store: "__setitem__", ast.Del: "__delitem__"}
_BUILT_IN = {name: f"__{name}__" for name in ("len", "hash", "str", "repr", "int", "next")}
_BUILT_IN |= dict.fromkeys(("list", "tuple", "iter", "sorted"), "__iter__")
_LONGEST = 100
_MOST_LINES = 500
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A `with` is reached again as it ends, when its body has changed what it made.
_REREAD = (ast.AugAssign, ast.With, ast.AsyncWith)

Chain = tuple[str, ...]


class Statement(NamedTuple):
    """One simple statement, or the heading of a compound one."""

    line: int
    text: str
    # The line and text of the part most likely to depend on byte order.
    focus: tuple[int, str]
    # Names, each with its attributes: `self.size` is ("self", "size").
    reads: list[Chain]
    writes: list[Chain]
    # The methods and operators that it applies.
    methods: list[str]
    # An import or a definition, which matters only if it computes something.
    declares: bool = False
    returns: bool = False


class Statements:
    """The statements of one file. Each can be looked up by any of its lines."""

    def __init__(self, filename: str) -> None:
        self._nodes: dict[int, ast.AST] = {}
        self._found: dict[int, Statement] = {}
        try:
            # Not `open`, which tests patch.
            with FileIO(filename) as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._index(ast.parse(file.readall()))
        except (OSError, SyntaxError, ValueError):
            pass

    def _index(self, node: Any) -> None:
        for field in _BLOCKS:
            for child in getattr(node, field, ()):
                if not isinstance(child, ast.match_case):
                    # Inner statements then take their own lines, but not the heading's.
                    first = min(each.lineno for each in [child, *_decorators(child)])
                    is_on_heading = child.lineno == getattr(node, "lineno", 0)
                    if is_on_heading and not isinstance(node, _DECLARATIONS):
                        first += 1
                    lines = range(first, child.end_lineno + 1)
                    self._nodes.update(dict.fromkeys(lines, child))
                self._index(child)

    def at(self, line: int) -> Statement:
        if line not in self._found:
            node = self._nodes.get(line)
            self._found[line] = (
                _describe(node) if node else Statement(line, "", (line, ""), [], [], [])
            )
        return self._found[line]


def _decorators(node: ast.AST) -> list[Any]:
    return getattr(node, "decorator_list", [])


def _describe(node: Any) -> Statement:
    only_a_type = isinstance(node, ast.AnnAssign) and node.value is None
    if only_a_type or (isinstance(node, _DECLARATIONS) and not _decorators(node)):
        heading = node.lineno, _heading(node)[:_LONGEST]
        return Statement(node.lineno, "", heading, [], [], [], declares=True)
    if getattr(node, "value", None) and node.end_lineno - node.lineno > _MOST_LINES:
        # A table of data, which would take emulated Python many seconds to walk.
        node = copy(node)
        node.value = ast.copy_location(ast.Constant(...), node.value)
    parts = [
        child
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, ast.excepthandler | ast.match_case)
        and (not isinstance(child, ast.stmt) or child.lineno == node.lineno)
    ]
    inside = [each for part in parts for each in ast.walk(part)]
    inner = {id(each.value) for each in inside if isinstance(each, ast.Attribute)}
    reads: dict[Chain, None] = {}
    writes: dict[Chain, None] = {}
    for each in inside:
        if id(each) not in inner and (chain := _chain(each)):
            stored = isinstance(each.ctx, ast.Store)  # type: ignore[attr-defined]
            (writes if stored and not isinstance(node, _REREAD) else reads)[chain] = None
    text = " ".join(map(ast.unparse, _decorators(node))) or _heading(node)
    if _decorators(node):
        writes[(node.name,)] = None
    value = getattr(node, "value", None)
    focus = value if isinstance(value, ast.expr) else node
    if node.end_lineno > node.lineno or len(text) > _LONGEST or _decorators(node):
        calls = [each for each in inside if isinstance(each, ast.Call)]
        likely = (c for names in (HOST_ORDER, SOMETIMES) for c in calls if _called(c) in names)
        literals = [c for c in inside if isinstance(c, ast.Constant) and type(c.value) is bytes]
        if literals and not calls:
            focus = min(literals, key=lambda literal: literal.lineno)
        focus = next(likely, focus)
    shown = text if focus is node else ast.unparse(focus)
    if len(shown) > _LONGEST:
        shown = f"{shown[:_LONGEST]}..."
    methods = list(_methods([node, *inside]))
    found = Statement(node.lineno, text[:500], (focus.lineno, shown), [*reads], [*writes], methods)
    return found._replace(returns=isinstance(node, ast.Return))


def _heading(node: Any) -> str:
    bare = copy(node)
    vars(bare).update({field: [] for field in _BLOCKS if hasattr(node, field)})
    return ast.unparse(bare).partition("\n")[0]


def _chain(node: ast.AST) -> Chain:
    if isinstance(node, ast.Attribute):
        base = _chain(node.value)
        return (*base, node.attr) if base else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _is_unseen(operand: ast.expr) -> bool:
    """Whether this is a literal, or a result's attribute. Neither is a value that a trace holds."""
    is_of_a_result = isinstance(operand, ast.Attribute) and not _chain(operand)
    return is_of_a_result or isinstance(operand, ast.Constant)


def _methods(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Subscript):
            yield _SUBSCRIPTS[type(node.ctx)]
        elif isinstance(node, ast.Compare):
            if not all(map(_is_unseen, (node.left, *node.comparators))):
                yield f"__{_OPERATORS.get(type(node.ops[0]), 'lt')}__"
        elif isinstance(node, ast.For | ast.comprehension):
            yield "__iter__"
        elif isinstance(node, ast.Call) and (name := _BUILT_IN.get(_called(node))):
            yield name
        elif name := _OPERATORS.get(type(getattr(node, "op", None))):  # type: ignore[arg-type]
            yield f"__i{name}__" if isinstance(node, ast.AugAssign) else f"__{name}__"
