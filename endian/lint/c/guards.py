"""Recognise tests of the host in C, and the code that s390x does not compile."""

import re
from collections.abc import Iterator, Set

from tree_sitter import Node

from endian.lint.c.branches import ORDER_DIRECTIVE, OTHER_PLATFORM
from endian.lint.c.syntax import ancestors
from endian.lint.nodes import children, field_of, operator, text

_HOST_TEST = re.compile(
    r"\b[A-Z_]*(BYTE_?ORDER|(PY|HOST|NATIVE|CPU|WORDS)_\w*ENDIAN\w*|_ENDIAN__)_*\b|endian::native"
    r"|#\s*(el)?if.*(?i:endian|byte_?order)"
    # A probe: the first byte of a number, or a string read as a number.
    r"|\*\s*\)\s*(&\s*\w+|\"[^\"]*\")\s*\)*\s*(\[0\]\s*)?[=!]="
    r"|(return|[^=]=)[\s(!]*\*[\s(]*[\w ]*(char|int8_t)\s*\*\s*\)\s*&\s*\w+\s*\)*\s*;"
)
# `if (IS_BIG_ENDIAN)` is decided when the code is built, unlike `if (order == BIG_ENDIAN)`.
_BARE_MACRO = re.compile(r"(^|[(!]|&&|\|\|)\s*[A-Z\d_]*ENDIAN[A-Z\d_]*(\(\))?\s*($|\)|&&|\|\|)")
CONDITIONALS = {
    "if_statement",
    "conditional_expression",
    "preproc_if",
    "preproc_ifdef",
    "preproc_elif",
    "preproc_elifdef",
}


def is_host_test(code: str, known: Set[str] = frozenset()) -> bool:
    """Whether `code` tests the host's byte order, or uses a name in `known`, which does."""
    return bool(_HOST_TEST.search(code)) or not known.isdisjoint(re.findall(r"\w+", code))


def tests_host(conditional: Node, known: Set[str]) -> bool:
    test = text(field_of(conditional, "condition") or field_of(conditional, "name"))
    if conditional.type.startswith("preproc"):
        if re.search(r"_H(PP)?(_INCLUDED)?_*$", test):  # An include guard.
            return False
        if ORDER_DIRECTIVE.search(test):
            return True
    return is_host_test(test, known) or bool(_BARE_MACRO.search(test))


def conditionals_around(node: Node) -> Iterator[Node]:
    return (above for above in ancestors(node) if above.type in CONDITIONALS)


def is_guarded(node: Node, known: Set[str]) -> bool:
    """Whether `node` is under a test of the host's order, or in code for one platform."""
    for above in conditionals_around(node):
        if tests_host(above, known):
            return True
        if above.type.startswith("preproc"):
            test = field_of(above, "condition") or field_of(above, "name")
            other = field_of(above, "alternative")
            is_negated = text(above.child(0)).endswith("ndef")
            in_else = other is not None and node.start_byte >= other.start_byte
            value_needed = is_negated == in_else
            value = _on_s390x(test)
            if value is not None and (value != value_needed or "s390" in text(test)):
                return True
    return False


def _on_s390x(test: Node | None) -> bool | None:
    """Evaluate a preprocessor condition for s390x. None stands for a value that is not known."""
    if test is None:
        return None
    values = [_on_s390x(each) for each in children(test)]
    if test.type in ("parenthesized_expression", "preproc_defined") and values:
        return values[0]
    if operator(test) == "!":
        return None if values[0] is None else not values[0]
    if operator(test) in ("&&", "||"):
        decisive = operator(test) == "||"
        if decisive in values:
            return decisive
        return None if None in values else not decisive
    if text(test) == "0" or OTHER_PLATFORM.fullmatch(text(test)):
        return False
    return True if re.fullmatch(r"__s390x?__", text(test)) else None
