"""Parse C and C++, and take their casts, calls and declarators apart."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor, Tree

from endian.lint.c.branches import with_whole_statements
from endian.lint.nodes import arguments, children, field_of, text

_WANTED = """
(function_definition) @function
(type_definition) @typedef
[(struct_specifier body: (_)) (union_specifier body: (_))] @record
[(preproc_def) (preproc_function_def)] @macro
[(declaration) (parameter_declaration)] @declaration
(call_expression) @call
(cast_expression type: (type_descriptor declarator: (abstract_pointer_declarator))) @cast
(field_expression) @field
(initializer_list) @list
"""
_WANTED_IN_CPP = """
(class_specifier body: (_)) @record
(alias_declaration) @typedef
(optional_parameter_declaration) @declaration
"""
# These stand where the grammar allows no name, and have no semicolon.
_NOISE = re.compile(
    rb"\b(PyObject_(VAR_)?HEAD|Py_(BEGIN|END)_ALLOW_THREADS|FORCE_INLINE|__restrict(__)?)\b(?!\()"
)
_NAMED_CAST = re.compile(r"(reinterpret|static)_cast\s*<")


@cache
def _parser_and_query(cpp: bool) -> tuple[Parser, Query]:
    language = Language((tree_sitter_cpp if cpp else tree_sitter_c).language())
    return Parser(language), Query(language, _WANTED + _WANTED_IN_CPP if cpp else _WANTED)


def parse(source: bytes, cpp: bool) -> tuple[Tree, dict[str, list[Node]]]:
    """Return the tree, and the nodes that the rules look at, by kind and in source order."""
    parser, query = _parser_and_query(cpp)
    source = with_whole_statements(source)
    tree = parser.parse(_NOISE.sub(lambda noise: b" " * len(noise[0]), source))
    found = QueryCursor(query).captures(tree.root_node)
    return tree, {kind: sorted(found[kind], key=lambda node: node.start_byte) for kind in found}


def callee(call: Node) -> str:
    """Return `write` for `write(…)`, `out.write(…)` and `std::write(…)`."""
    function = field_of(call, "function")
    if function and function.type == "call_expression" and len(given := arguments(function)) == 1:
        function = given[0]  # A macro that wraps the name: `CHECKED(write)(…)`.
    while inner := field_of(function, "field") or field_of(function, "name"):
        function = inner
    return text(function)


def as_cast(node: Node) -> tuple[Node, Node] | None:
    """Return the type and the operand, if `node` is a cast."""
    if node.type == "cast_expression":
        kind, value = field_of(node, "type"), field_of(node, "value")
        return (kind, value) if kind and value else None
    if node.type == "call_expression" and _NAMED_CAST.match(text(field_of(node, "function"))):
        kinds, values = children(field_of(field_of(node, "function"), "arguments")), arguments(node)
        return (kinds[0], values[0]) if kinds and values else None
    return None


def without_casts(node: Node) -> Node:
    """Strip an expression of its parentheses and casts."""
    while True:
        if node.type == "parenthesized_expression" and (inner := children(node)):
            node = inner[0]
        elif cast := as_cast(node):
            node = cast[1]
        else:
            return node


def declared(declarator: Node | None) -> tuple[str, int, bool]:
    """Return the name, its number of stars and array bounds, and whether it is a function."""
    depth, is_function = 0, False
    while declarator and declarator.type.endswith("declarator"):
        if "pointer" in declarator.type or "array" in declarator.type:
            depth += 1
        is_function |= "function" in declarator.type
        inner = children(declarator) if declarator.type.startswith(("paren", "ref")) else []
        declarator = field_of(declarator, "declarator") or (inner[-1] if inner else None)
    return text(declarator).rpartition("::")[2], depth, is_function


def function_name(function: Node | None) -> str:
    return declared(field_of(function, "declarator"))[0]


def ancestors(node: Node) -> Iterator[Node]:
    above = node.parent
    while above:
        yield above
        above = above.parent
