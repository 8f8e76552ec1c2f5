"""Find unions that are written at one width and read at another, within a function."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.c.syntax import as_cast, callee
from endian.lint.c.types import CType
from endian.lint.c.unit import CSite, Unit
from endian.lint.nodes import arguments, field_of, operator, text

# Functions that fill a buffer, and the position of that argument.
_FILLS = {"memcpy": 0, "memmove": 0, "fread": 0, "read": 1, "recv": 1}
_PROBE = re.compile(rb"[\w.\[\]>-]*\s*=\s*(\{\s*(\.\w+\s*=\s*)?)?(1|0x0102\w*)[uUlL]*\s*[;}]")


def punned_unions(unit: Unit) -> Iterator[CSite]:
    records = unit.types.records
    names = {name for each in records.values() if each.is_union for name in each.members}
    written: dict[tuple[Node, str], tuple[Node, str, CType]] = {}
    reported: dict[Node, set[str]] = defaultdict(set)
    for node in unit.nodes.get("field", ()):
        member, owner = text(field_of(node, "field")), field_of(node, "argument")
        if member not in names or not (function := unit.function_at(node)):
            continue
        union, variable = unit.types.of(owner, node.start_byte), text(owner)
        if union.name not in records or not records[union.name].is_union:
            continue
        kind = unit.types.member(union, member)
        if _is_written(node):
            written[function, variable] = node, member, kind
            continue
        last = written.get((function, variable)) or _initializer(unit, union, variable, node)
        if not last or variable in reported[function]:
            continue
        mine, theirs = unit.types.widths_in(kind), unit.types.widths_in(last[2])
        if not (mine and theirs) or mine == theirs:
            continue
        reported[function].add(variable)
        if not _PROBE.match(unit.source, last[0].start_byte):
            # A tagged union's members are in different branches.
            between = unit.source[last[0].end_byte : node.start_byte]
            likely = variable.isidentifier() and not re.search(rb"\b(case|else)\b", between)
            message = f"{text(node)} reads what was written as {last[1]!r}, at another width"
            yield CSite(node, "EC004", message, likely)


def _initializer(
    unit: Unit, union: CType, variable: str, use: Node
) -> tuple[Node, str, CType] | None:
    """Find the member that a union's initializer sets: the one that it names, or the first."""
    found = unit.types.declaration(variable, use.start_byte)
    declarator = field_of(found[0], "declarator") if found else None
    given = re.match(r"\{\s*(?:\.(\w+)|(?![\s{]*0?\s*\}))", text(field_of(declarator, "value")))
    members = unit.types.records[union.name].members
    if not (declarator and given and members):
        return None
    member = given[1] or next(iter(members))
    return declarator, member, unit.types.member(union, member)


def _is_written(member: Node) -> bool:
    node = member
    while (parent := node.parent) and (as_cast(parent) or field_of(parent, "argument") == node):
        node = parent
    if parent is None:
        return False
    if parent.type == "argument_list" and parent.parent:
        position = _FILLS.get(callee(parent.parent))
        return position is not None and arguments(parent.parent)[position:][:1] == [node]
    return operator(parent) == "=" and field_of(parent, "left") == node
