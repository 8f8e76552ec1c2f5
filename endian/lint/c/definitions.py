"""Learn which of a C project's macros and functions test the host, convert, or cast memory."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tree_sitter import Node

from endian.lint.c.guards import conditionals_around, is_host_test, tests_host
from endian.lint.c.syntax import function_name
from endian.lint.nodes import children, field_of, text

# How libraries name the functions that convert between a stated order and the host's.
_CONVERTER = re.compile(
    r"(?i)[nh]to[nh][sl]|hto[lb]e|[lb]e\d*_?to_?(h|cpu|host|native)|\b_*[lb]e_?(16|32|64)\b"
    r"|(from|to|swap)_?([lb]e(?![a-z])|little|big(?!_?int|num))|(little|big)tohost"
)
_REINTERPRETS = re.compile(r"\*\s*(const\s*)?\)|_cast\s*<|memcpy|fread|fwrite")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_SHORT_FUNCTION = 600


@dataclass
class Definitions:
    macros: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    """The parameters and body of each macro that reinterprets memory on every host."""
    host_tests: set[str] = field(default_factory=set)
    """The macros, functions and variables whose value tells the host's byte order."""
    converters: set[str] = field(default_factory=set)
    """The macros and short functions that treat their arguments according to the host."""

    def copy(self) -> "Definitions":
        return Definitions(dict(self.macros), set(self.host_tests), set(self.converters))

    def converts(self, name: str) -> bool:
        return name in self.converters or bool(_CONVERTER.search(name))

    def add(self, nodes: Mapping[str, list[Node]]) -> None:
        short = [f for f in nodes.get("function", ()) if len(f.text or b"") < _SHORT_FUNCTION]
        for node in sorted([*nodes.get("macro", ()), *short], key=lambda each: each.start_byte):
            is_macro = node.type != "function_definition"
            name = text(field_of(node, "name")) if is_macro else function_name(node)
            body = without_comments(text(field_of(node, "value") or field_of(node, "body")))
            signature = field_of(node if is_macro else field_of(node, "declarator"), "parameters")
            parameters = [text(each) for each in children(signature) if text(each) != "void"]
            varies = is_host_test(body, self.host_tests) or any(
                tests_host(each, self.host_tests) for each in conditionals_around(node)
            )
            if not parameters:
                if varies:
                    self.host_tests.add(name)
            elif varies or any(map(self.converts, re.findall(r"\b(\w+)\s*\(", body))):
                self.converters.add(name)
                self.macros.pop(name, None)
            elif is_macro and _REINTERPRETS.search(body):
                self.macros.setdefault(name, (parameters, body.replace("\\\n", " ")))

    def add_variables(self, source: str) -> None:
        """Learn the variables that are set to the result of a test of the host."""
        for name, assignment in re.findall(
            r"\b(\w+)( *=[^;={}]{1,120}(?:=[^;{}]{1,60})?;)", source
        ):
            if "?" not in assignment and is_host_test(f" {assignment}", self.host_tests):
                self.host_tests.add(name)


def without_comments(code: str) -> str:
    return _COMMENT.sub("", code)
