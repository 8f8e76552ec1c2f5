"""Facts about one C function. Each is worked out once, so that time is linear in its length."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from tree_sitter import Node

from endian.lint.c.definitions import Definitions, without_comments
from endian.lint.c.guards import CONDITIONALS, conditionals_around, tests_host
from endian.lint.c.syntax import ancestors, as_cast, callee, function_name
from endian.lint.nodes import arguments, field_of, text

_STORES = re.compile(
    r"(?i)read|write|load|save|pack|seriali|pars|[de][en]code|hash|digest|crc|checksum|crypt|header"
    r"|_[lb]e_?(16|32|64)?$"
)
SENDS = re.compile(r"(?i:write|read|send|recv|hash|update|digest|crc|sha\d|md5|append|PyBytes_)")
_SWAP = re.compile(r"(?i)swa[pb]")


class CFunction:
    def __init__(self, node: Node, definitions: Definitions) -> None:
        self._node, self._definitions = node, definitions
        self.name = function_name(node) if node.type == "function_definition" else ""
        self._code = without_comments(text(node))
        self._variables = cache(_variables)
        self._found: dict[str, set[str]] = {}

    def _find(self, pattern: str) -> set[str]:
        if pattern not in self._found:
            self._found[pattern] = set(re.findall(pattern, self._code))
        return self._found[pattern]

    @property
    def handles_storage(self) -> bool:
        return bool(_STORES.search(self.name) or self._find(r"\b(?:fread|recv)\("))

    @property
    def uses_intrinsics(self) -> bool:
        """Whether it calls x86's or Arm's vector instructions, and so cannot build for s390x."""
        return bool(self._find(r"\b(?:_mm\d*_\w+|v(?:ld|st)\dq?_\w+)\("))

    @property
    def uses_byte_lanes(self) -> bool:
        """Whether it tests all the bytes of a word at once, and never asks which one matched."""
        return bool(self._find(r"(?i)0x(7f|80)\1{3}")) and not self._find(r"ctz|clz|ffs|BitScan")

    def holds_array(self, pointer: str) -> bool:
        """Whether a char pointer leads to fresh memory or a NumPy array, not to stored bytes."""
        is_made = re.search(r"PyArray_|alloc\w*\(", self.assigned[pointer])
        return bool(is_made or self._find(r"\bnpy_intp\b"))

    def holds_cast(self, pointer: str) -> bool:
        """Whether a pointer was cast from another variable, directly or through one copy."""
        value = self.assigned[pointer].partition(";")[0]
        cast = self.assigned[value].partition(";")[0] or value
        return bool(re.fullmatch(r"\([\w\s]+\*\)\s*\w+\s*", cast))

    def picks_bytes_of(self, pointer: str) -> bool:
        return pointer in self._find(r"(?<![&\w])(\w+)\[[^]]{0,80}\]\s*\)?\s*(?:<<|&[^&]|==)")

    def splits(self, variable: str) -> bool:
        """Whether the bytes of a number are stored one by one, as in `out[1] = n >> 8`."""
        return variable in self._find(r"\]\s*=[\w\s()]*?\b(\w+)\s*>>\s*(?:8|24)\b")

    def only_masks(self, variable: str) -> bool:
        mask = r"\^|&\s*(?:0x(?:80|7f|01){2,}[uUlL]*\b|[A-Z_a-z])|[=!]=\s*[A-Za-z_]"
        return variable in self._find(rf"\b(\w+)\s*(?={mask})")

    def only_copies(self, variable: str) -> bool:
        """Whether a variable is only filled and copied out again, and its value is never used."""
        return self._mentions[f"&{variable}"] > 1 and self._mentions[variable] == 1

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter(re.findall(r"&?\w+", self._code))

    def reads_through(self, pointer: str) -> bool:
        """Whether a pointer is dereferenced, or handed to a function that stores or sends."""
        return pointer in self._dereferenced

    @cached_property
    def _dereferenced(self) -> set[str]:
        sent = " ".join(self._find(rf"{SENDS.pattern}\w*\(([^;]*)"))
        found = self._find(r"\b(\w+)\[") | self._find(r"[=(+|]\s*\*(\w+)")
        return found | set(re.findall(r"\w+", sent))

    @cached_property
    def assigned(self) -> defaultdict[str, str]:
        """The source of the first few values that each variable is given."""
        values: defaultdict[str, str] = defaultdict(str)
        for name, value in re.findall(r"\b(\w+)\s*=(?!=)\s*(?=([^;]{0,200}))", self._code):
            if len(values[name]) < 1000:
                values[name] += f"{value};"
        return values

    def is_converted(self, place: Node) -> bool:
        """Whether a variable in this statement is converted, or one host leaves before it."""
        statement = _statement(place)
        variables, statements, last_byte = self._conversions
        if statement in statements or place.start_byte > last_byte:
            return True
        return bool(variables) and not variables.isdisjoint(self._variables(statement))

    @cached_property
    def _conversions(self) -> tuple[set[str], set[Node], int]:
        variables: set[str] = set()
        statements, last_byte = set(), self._node.end_byte
        for node in _walk(self._node):
            if node.type in CONDITIONALS and tests_host(node, self._definitions.host_tests):
                variables |= _variables(node) | _targets(_statement(node))
                if re.search(r"\breturn\b|#\s*error", text(node)):
                    last_byte = min(last_byte, node.end_byte)
            elif node.type == "call_expression" and self._converts(node):
                statements.add(statement := _statement(node))
                variables |= _targets(statement)
                for each in arguments(node):
                    # In `le32toh(*(uint32_t *)p)`, what else `p` points to is not converted.
                    if not any(map(as_cast, _walk(each))) or as_cast(each):
                        variables |= _variables(each)
        for value in [self.assigned[name] for name in variables]:
            variables.update(re.findall(r"\b(\w+)\[", value) + re.findall(r"^\*?(\w+)\W*$", value))
        return variables, statements, last_byte

    def _converts(self, call: Node) -> bool:
        """Whether a call converts byte order. A plain swap does so only under a condition."""
        name = callee(call)
        if self._definitions.converts(name):
            return True
        return bool(_SWAP.search(name)) and any(
            each.start_byte > self._node.start_byte for each in conditionals_around(call)
        )


def _walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.named_children


def _variables(node: Node) -> set[str]:
    nodes = list(_walk(node))
    called = {field_of(each, "function") for each in nodes if each.type == "call_expression"}
    return {text(each) for each in nodes if each.type == "identifier" and each not in called}


def _targets(statement: Node) -> set[str]:
    target = field_of(statement, "left") or field_of(statement, "declarator")
    return _variables(target) if target else set()


def _statement(node: Node) -> Node:
    """Return the whole expression or the declarator that holds `node`."""
    for above in ancestors(node):
        if above.type.endswith(("statement", "declaration", "unit")) or "preproc" in above.type:
            break
        node = above
    return node
