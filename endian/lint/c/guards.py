"""Whether C code tests the host's byte order."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.syntax import ancestors, part, text
from endian.lint.c.words import ORDER_TEST, PLATFORM

# A first byte compared, or a string read as a number.
_PROBE = re.compile(r"\*\s*\)\s*(&\s*\w+|\"[^\"]*\")\s*\)*\s*(\[0\]\s*)?[=!]=")
_CONDITIONALS = {"if_statement", "conditional_expression", "preproc_if", "preproc_elif"}


def is_host_test(code: str) -> bool:
    return bool(ORDER_TEST.search(code) or _PROBE.search(code))


def is_guarded(node: Node, host_macros: set[str]) -> bool:
    """Whether it is in either branch of a test of the host, or in the test itself."""
    return any(
        is_host_test(test)
        or PLATFORM.search(test)
        or not host_macros.isdisjoint(re.findall(r"\w+", test))
        for test in tests_around(node)
    )


def tests_around(node: Node) -> Iterator[str]:
    for above in ancestors(node):
        if above.type in _CONDITIONALS or above.type == "preproc_ifdef":
            test = text(part(above, "condition") or part(above, "name"))
            if not (above.type.startswith("preproc") and _holds_for_all(above, node, test)):
                yield test


def _holds_for_all(conditional: Node, node: Node, test: str) -> bool:
    """An include guard, or the branch for every platform but one."""
    if re.search(r"_H(PP)?_*$", test):
        return True
    other = part(conditional, "alternative")
    in_else = bool(other and node.start_byte >= other.start_byte)
    negated = test.startswith("!") or text(conditional.child(0)).endswith("ndef")
    return in_else != negated and not re.search("(?i)endian|order", test)
