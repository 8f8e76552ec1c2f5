"""One parsed C or C++ file: its functions, its macros, and the expressions that they expand to."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from tree_sitter import Node

from endian.lint.c.definitions import Definitions
from endian.lint.c.function import CFunction
from endian.lint.c.syntax import as_cast, callee, parse
from endian.lint.c.types import CType, Declarations, TypeTable
from endian.lint.nodes import arguments, text

_LOCAL_DESCRIPTOR = re.compile(
    rb"\b(\w+)\s*=\s*(?:eventfd|timerfd_create|signalfd|inotify_init1?|socket\(\s*[AP]F_NETLINK"
    rb'|f?open\(\s*"/(?:dev|proc)/)|\b(?:pipe2?\(|socketpair\([^;]*,)[^;,]*?(\w+)\s*[,)]'
)


@dataclass(frozen=True)
class Expression:
    node: Node
    place: Node
    """Its place in the file: the node itself, or the call of the macro that holds it."""

    def outwards(self) -> Iterator[tuple[Node, Node]]:
        """Yield each enclosing node with its child, going on from a macro's body to its call."""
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
    def __init__(
        self, source: bytes, cpp: bool, headers: Declarations, shared: Definitions
    ) -> None:
        self.source, self.cpp = source, cpp
        self.tree, self.nodes = parse(source, cpp)
        self.types = TypeTable(self.nodes, headers)
        self.definitions = shared.copy()
        self.definitions.add(self.nodes)
        if re.search(rb"ENDIAN|BYTE_?ORDER|endian::|\*\s*\)\s*&", source):
            self.definitions.add_variables(source.decode(errors="replace"))
        self.functions = self.nodes.get("function", [])
        self._starts = [each.start_byte for each in self.functions]
        self.calls = [(callee(each), each) for each in self.nodes.get("call", ())]
        self._facts = cache(lambda node: CFunction(node, self.definitions))

    def function_at(self, node: Node) -> Node | None:
        at = bisect_right(self._starts, node.start_byte)
        nearest = reversed(self.functions[max(at - 3, 0) : at])
        return next((each for each in nearest if each.end_byte >= node.end_byte), None)

    def function(self, node: Node) -> CFunction:
        """Return the facts about the function that holds `node`."""
        return self._facts(self.function_at(node) or node)

    @cached_property
    def local_descriptors(self) -> set[str]:
        """The variables that hold a pipe, a device or another channel that stays on this host."""
        return {b"".join(each).decode() for each in _LOCAL_DESCRIPTOR.findall(self.source)}

    def type_of(self, node: Node | None, within: Expression) -> CType:
        return self.types.of(node, within.place.start_byte)

    def casts_and_calls(self) -> Iterator[tuple[str, Expression]]:
        """Yield each call with its name and each cast with none, including those inside macros."""
        yield from _casts_and_calls(self.nodes.get("cast", []), None)
        for name, call in self.calls:
            if name in self.definitions.macros:
                parameters, body = self.definitions.macros[name]
                given = dict(zip(parameters, map(text, arguments(call)), strict=False))
                pieces = (given.get(each, each) for each in re.split(r"(\w+)", body))
                inner = parse(f"void f() {{ {''.join(pieces)}; }}".encode(), self.cpp)[1]
                yield from _casts_and_calls([*inner.get("cast", ()), *inner.get("call", ())], call)
            else:
                yield from _casts_and_calls([call], None)


def _casts_and_calls(nodes: list[Node], macro: Node | None) -> Iterator[tuple[str, Expression]]:
    for node in nodes:
        yield "" if as_cast(node) else callee(node), Expression(node, macro or node)
