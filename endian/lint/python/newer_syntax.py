"""Rewrite the syntax of newer Pythons as Python 3.11, keeping every statement on its line.

tree-sitter finds the new constructs. The result is only analysed, so it need not mean the same.
"""

import re

import tree_sitter_python
from tree_sitter import Language, Node, Parser

from endian.lint.python.cython import parses

_PARSER = Parser(Language(tree_sitter_python.language()))
_TYPE_PARAMETERS = re.compile(
    rb"^[ \t]*(?:(?:async[ \t]+)?def|class|type)[ \t]+[\w\x80-\xff]+[ \t]*\[", re.MULTILINE
)
_BRACKET_OR_TEXT = re.compile(rb"""[][]|#.*|"[^"\n]*"|'[^'\n]*'""")
_STATEMENT_PREFIX = re.compile(
    rb"(^[ \t]*|[;:][ \t]*)(?:type[ \t]+(?=\w+[ \t\\\n]*=)|lazy[ \t]+(?=import\b|from\b))", re.M
)
_UNPACKING_COMPREHENSION = re.compile(rb"(?<=[\[({])\*\*?(?=[\w.()\[\] ]+ for )")


def as_older_python(source: str) -> str:
    code = _STATEMENT_PREFIX.sub(rb"\1", _without_type_parameters(source.encode()))
    code = _UNPACKING_COMPREHENSION.sub(b"", code)
    root = _PARSER.parse(code).root_node
    return (code[: root.start_byte] + _rewritten(root, code) + code[root.end_byte :]).decode()


def _without_type_parameters(code: bytes) -> bytes:
    """Blank the brackets in `def f[T = int]()`. The grammar does not know their defaults."""
    pieces, done = [], 0
    while heading := _TYPE_PARAMETERS.search(code, done):
        start, depth = heading.end() - 1, 0
        for token in _BRACKET_OR_TEXT.finditer(code, start):
            depth += {b"[": 1, b"]": -1}.get(token[0], 0)
            if depth == 0:
                break
        blank = re.sub(rb".", b" ", code[start : token.end()]).replace(b"\n", b"\\\n")
        pieces += [code[done:start], blank]
        done = token.end()
    return b"".join([*pieces, code[done:]])


def _rewritten(node: Node, code: bytes) -> bytes:
    written = code[node.start_byte : node.end_byte]
    if node.type in ("string", "concatenated_string"):
        if parses(f"({written.decode()})"):
            return written
        joined = b"+".join(_string_parts(node, code)) or b"''"
        return b"(" + joined + b"\n" * (written.count(b"\n") - joined.count(b"\n")) + b")"
    pieces, done = [], node.start_byte
    for child in node.children:
        text = _rewritten(child, code)
        if node.type == "except_clause" and text == b",":
            text = b"|"  # `except A, B:`
        pieces += [code[done : child.start_byte], text]
        done = child.end_byte
    return b"".join([*pieces, code[done : node.end_byte]])


def _string_parts(node: Node, code: bytes) -> list[bytes]:
    """Split an f-string or a t-string into its literals and its expressions."""
    if node.type == "string_content":
        return [repr(code[node.start_byte : node.end_byte].decode()).encode()]
    if node.type == "interpolation":
        return [b"(" + _rewritten(each, code) + b")" for each in node.named_children[:1]]
    return [part for child in node.children for part in _string_parts(child, code)]
