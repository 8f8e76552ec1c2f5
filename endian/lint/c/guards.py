"""Whether C code tests the host's byte order, or converts."""

import re

from tree_sitter import Node

from endian.lint.c.syntax import ancestors, part, text

CONVERTS = re.compile(
    r"(?i)swap|swab|[nh]to[nh][sl]|hto[lb]e|[lb]e\d*_?to_?(h|cpu|host|native)|(cpu|host)_?to_?[lb]e"
    r"|(from|to)_?([lb]e|little|big)|\b_*[lb]e_?(16|32|64)\b|(?-i:byteReverse)|endian\w*\s*\("
)
HOST_TEST = re.compile(
    r"(?i:(big|little|host|native)_?endian|byte_?order|is_?(big|little|[lb]e)\b|endianness)"
    r"|\b_*(ARMEB|MIPSE[BL]|s390x?|x86_64|i386|amd64|SSE\w*|AVX\w*|M_X64|M_IX86|WIN32|MSC_VER)_*\b"
)
# A first byte compared, or a string read as a number.
_PROBE = re.compile(r"\*\s*\)\s*(&\s*\w+|\"[^\"]*\")\s*\)*\s*(\[0\]\s*)?[=!]=")
_CONDITIONALS = {"if_statement", "conditional_expression", "preproc_if", "preproc_elif"}


def is_host_test(code: str) -> bool:
    return bool(HOST_TEST.search(code) or _PROBE.search(code))


def is_guarded(node: Node, host_macros: set[str]) -> bool:
    """Whether it is in either branch of a test of the host, or in the test itself."""
    for above in ancestors(node):
        if above.type in _CONDITIONALS or above.type == "preproc_ifdef":
            test = text(part(above, "condition") or part(above, "name"))
            if above.type.startswith("preproc") and _holds_for_all(above, node, test):
                continue
            if is_host_test(test) or not host_macros.isdisjoint(re.findall(r"\w+", test)):
                return True
    return False


def _holds_for_all(conditional: Node, node: Node, test: str) -> bool:
    """An include guard, or the branch for every platform but one."""
    if re.search(r"_H(PP)?_*$", test):
        return True
    other = part(conditional, "alternative")
    in_else = bool(other and node.start_byte >= other.start_byte)
    negated = test.startswith("!") or text(conditional.child(0)).endswith("ndef")
    return in_else != negated and not re.search("(?i)endian|order", test)
