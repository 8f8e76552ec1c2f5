"""One parsed C or C++ file: its functions, its macros, and the expressions that they expand to."""

import re
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from tree_sitter import Node

from endian.lint.c.guards import is_host_test, tests_around
from endian.lint.c.syntax import arguments, as_cast, callee, children, declared, parse, part, text
from endian.lint.c.types import CType, Declarations, TypeTable
from endian.lint.c.words import CONVERTS
from endian.lint.markers import SAYS_HOST_ORDER

_REINTERPRETS = re.compile(r"\*\s*(const\s*)?\)|_cast\s*<|memcpy|fread|fwrite")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_SHORT_FUNCTION = 600
_HINT = re.compile(rb"ENDIAN|ORDER|ndian|[sS]wa[pb]|SWA[PB]|to[hnlb]")


@dataclass
class Macros:
    bodies: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    """The parameters and text of those that reinterpret memory, on any host."""
    host_tests: set[str] = field(default_factory=set)
    """Those that test the host's order, or are defined differently for each."""
    converters: set[str] = field(default_factory=set)
    """Short functions that test the host's order, or convert."""

    def add(self, nodes: Mapping[str, list[Node]]) -> None:
        for node in nodes.get("macro", ()):
            name, body = text(part(node, "name")), text(part(node, "value")).replace("\\\n", " ")
            if _minds_order(body) or any(map(is_host_test, tests_around(node))):
                self.host_tests.add(name)
            elif node.type == "preproc_function_def" and _REINTERPRETS.search(body):
                parameters = list(map(text, children(part(node, "parameters"))))
                self.bodies.setdefault(name, (parameters, body))
        for node in nodes.get("function", ()):
            is_short = node.end_byte - node.start_byte < _SHORT_FUNCTION
            if is_short and _HINT.search(node.text or b"") and _minds_order(_body(node)):
                self.converters.add(function_name(node))


def _minds_order(code: str) -> bool:
    return bool(CONVERTS.search(code) or is_host_test(code))


def _body(function: Node) -> str:
    return _COMMENT.sub("", text(part(function, "body") or function))


@dataclass(frozen=True)
class Expression:
    node: Node
    place: Node
    """Where it is in the file: itself, or the use of the macro that holds it."""

    def outwards(self) -> Iterator[tuple[Node, Node]]:
        """Each enclosing node with its child, leaving a macro's body for its use."""
        node, inside = self.node, self.node != self.place
        while parent := node.parent:
            if inside and parent.type == "expression_statement":
                node, inside = self.place, False
                continue
            yield parent, node
            node = parent


@dataclass(frozen=True)
class CSite:
    place: Node
    rule: str
    message: str
    likely: bool


class Unit:
    def __init__(self, source: bytes, cpp: bool, headers: Declarations, macros: Macros) -> None:
        self.source, self.cpp = source, cpp
        self.tree, self.nodes = parse(source, cpp)
        self.types = TypeTable(self.nodes, headers)
        self._shared, self._own = macros, Macros()
        self._own.add(self.nodes)
        self.functions = self.nodes.get("function", [])
        self._starts = [each.start_byte for each in self.functions]
        self.calls = [(callee(each), each) for each in self.nodes.get("call", ())]
        self.code_of = cache(lambda function: _COMMENT.sub("", text(function)))
        self.host_macros = self._own.host_tests | macros.host_tests

    def function_at(self, node: Node) -> Node | None:
        at = bisect_right(self._starts, node.start_byte)
        nearest = reversed(self.functions[max(at - 3, 0) : at])
        return next((each for each in nearest if each.end_byte >= node.end_byte), None)

    def code_around(self, node: Node) -> str:
        """Its function, without comments."""
        return self.code_of(self.function_at(node) or node)

    def minds_order(self, node: Node) -> bool:
        """Whether its function tests the host, converts, or says that it need not."""
        function = self.function_at(node) or node
        code, above = _body(function), function.prev_sibling
        prose = text(function) + (text(above) if above and above.type == "comment" else "")
        if _minds_order(code) or SAYS_HOST_ORDER.search(prose):
            return True
        helpers = (self.host_macros, self._own.converters, self._shared.converters)
        words = set(re.findall(r"\w+", code))
        return not all(map(words.isdisjoint, helpers))

    def type_of(self, node: Node | None, within: Expression) -> CType:
        return self.types.of(node, within.place.start_byte)

    def casts_and_calls(self) -> Iterator[tuple[str, Expression]]:
        """Each with the name called, which is empty for a cast; those inside macros too."""
        bodies = ChainMap(self._own.bodies, self._shared.bodies)
        portable = self.host_macros
        yield from (("", Expression(each, each)) for each in self.nodes.get("cast", ()))
        for name, call in self.calls:
            if name not in bodies:
                yield (
                    "" if name.endswith("_cast") and as_cast(call) else name,
                    Expression(call, call),
                )
            elif name not in portable:
                parameters, body = bodies[name]
                given = dict(zip(parameters, map(text, arguments(call)), strict=False))
                pieces = (given.get(each, each) for each in re.split(r"(\w+)", body))
                inner = parse(f"void f() {{ {''.join(pieces)}; }}".encode(), self.cpp)[1]
                yield from (("", Expression(each, call)) for each in inner.get("cast", ()))
                for each in inner.get("call", ()):
                    yield "" if as_cast(each) else callee(each), Expression(each, call)


def function_name(function: Node | None) -> str:
    return declared(part(function, "declarator"))[0]
