"""The types of C expressions, as wide as they are on s390x Linux."""

import re
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from endian.lint.c.syntax import as_cast, callee, declared
from endian.lint.nodes import children, field_of, operator, text

_WIDTHS = {
    name: width
    for width, names in {
        1: "char bool _Bool byte Byte BYTE Bytef uchar u_char guchar Py_UCS1 npy_bool",
        2: "short ushort u_short WORD Py_UCS2",
        4: "int unsigned signed uint u_int float DWORD Py_UCS4 wchar_t pid_t uid_t gid_t "
        "mode_t socklen_t gint guint gboolean",
        8: "long ulong u_long double size_t ssize_t Py_ssize_t Py_hash_t off_t time_t ptrdiff_t "
        "intptr_t uintptr_t Py_intptr_t Py_uintptr_t npy_intp npy_uintp gsize PY_LONG_LONG",
    }.items()
    for name in names.split()
}
_SIZED = re.compile(
    r"(?i)(?:\w+_|_+|[gq])?(?:u_?|s)?(?:int|float|char|[uisf])(8|16|32|64|128)(?:_t)?"
)
_RETURNS_BYTES = re.compile(r"Py(Bytes|ByteArray|String)_(AS_STRING|AsString)")


@dataclass(frozen=True)
class CType:
    name: str = ""
    """The type's name. An unnamed structure or union is named after its place in the file."""
    depth: int = 0
    """The number of stars and array bounds."""
    width: int = 0
    """The size in bytes of the number that they lead to, or 0 if it is not a number."""

    @property
    def pointee_width(self) -> int:
        return self.width if self.depth == 1 else 0

    def deeper(self, by: int) -> "CType":
        return CType(self.name, self.depth + by, self.width) if self.depth + by >= 0 else CType()


@dataclass
class CRecord:
    is_union: bool
    members: dict[str, CType]


@dataclass
class Declarations:
    """What one file declares, or all the headers. A name with two meanings has an empty type."""

    typedefs: dict[str, CType] = field(default_factory=dict)
    records: dict[str, CRecord] = field(default_factory=dict)
    members: dict[str, CType] = field(default_factory=dict)

    def add(self, nodes: Mapping[str, list[Node]]) -> None:
        for node in nodes.get("typedef", ()):
            if node.type == "alias_declaration":
                kind = type_spelled_by(field_of(node, "type"))
                _enter(self.typedefs, text(field_of(node, "name")), kind)
            for name, kind in variables(node):
                _enter(self.typedefs, name, kind)
        for node in nodes.get("record", ()):
            members = dict(_members(node))
            self.records[type_spelled_by(node).name] = CRecord(
                node.type == "union_specifier", members
            )
            for name, kind in members.items():
                _enter(self.members, name, kind)


def _enter(table: dict[str, CType], name: str, kind: CType) -> None:
    known = table.setdefault(name, kind)
    is_alike = kind.width and (known.width, known.depth) == (kind.width, kind.depth)
    if known != kind and not is_alike:
        table[name] = CType()


def _members(record: Node) -> Iterator[tuple[str, CType]]:
    waiting = children(field_of(record, "body"))
    for node in waiting:
        if node.type == "field_declaration":
            yield from variables(node)
        elif node.type.startswith("preproc_"):
            waiting += children(node)


def type_spelled_by(node: Node | None) -> CType:
    """The type that a specifier or a descriptor spells, with typedefs not yet followed."""
    if node is None:
        return CType()
    if node.type == "type_descriptor":
        return type_spelled_by(field_of(node, "type")).deeper(
            declared(field_of(node, "declarator"))[1]
        )
    if node.type in ("struct_specifier", "union_specifier", "class_specifier"):
        return CType(text(field_of(node, "name")) or f"record at {node.start_byte}-{node.end_byte}")
    if node.type == "enum_specifier":
        return CType("enum", 0, type_spelled_by(field_of(node, "base")).width or 4)
    name = " ".join(text(node).removeprefix("std::").split())
    if vector := re.fullmatch(r"(?:vector|array)<\s*(?:std::)?([\w ]+?)\s*(,.*)?>", name):
        return CType(vector[1], 1, _width(vector[1]))
    return CType("char", 1, 1) if name == "string" else CType(name, 0, _width(name))


@lru_cache(maxsize=4096)
def _width(name: str) -> int:
    words = name.split() or [""]
    if sized := _SIZED.fullmatch(words[-1]):
        return int(sized[1]) // 8
    if "short" in words:
        return 2
    if "long" in words:
        return 16 if "double" in words else 8
    return _WIDTHS.get(words[-1], 0)


def variables(declaration: Node) -> Iterator[tuple[str, CType]]:
    base = type_spelled_by(field_of(declaration, "type"))
    for declarator in declaration.children_by_field_name("declarator"):
        name, depth, is_function = declared(declarator)
        yield name, CType() if is_function else base.deeper(depth)


class TypeTable:
    """The types in one file, which sees what any header of the project declares."""

    def __init__(self, nodes: Mapping[str, list[Node]], headers: Declarations) -> None:
        own = Declarations()
        own.add(nodes)
        self._typedefs = ChainMap(own.typedefs, headers.typedefs)
        self._members = ChainMap(own.members, headers.members)
        self.records = ChainMap(own.records, headers.records)
        self._declarations = nodes.get("declaration", [])
        self._variables: dict[str, list[tuple[Node, CType]]] | None = None

    def resolved(self, kind: CType) -> CType:
        for _ in range(8):
            if kind.width or kind.name in self.records or kind.name not in self._typedefs:
                break
            target = self._typedefs[kind.name]
            kind = target.deeper(kind.depth) if target.name else CType()
        return kind

    def declaration(self, name: str, at: int) -> tuple[Node, CType] | None:
        """Find the declaration of `name` that is in scope at byte `at` of the file."""
        if self._variables is None:
            self._variables = {}
            for node in self._declarations:
                for each, kind in variables(node):
                    self._variables.setdefault(each, []).append((node, kind))
        known = self._variables.get(name, [])
        end = bisect_right(known, at, key=lambda each: each[0].start_byte)
        # A local is one of the last few, and a global one of the first.
        for node, kind in [*reversed(known[max(end - 12, 0) : end]), *known[: min(end, 1)]]:
            scope = node.parent
            while scope and scope.type.startswith(("preproc", "param", "case", "label")):
                scope = scope.parent
            while scope and scope.type.endswith("declarator"):
                scope = scope.parent
            if scope and at < scope.end_byte:
                return node, kind
        return None

    def of(self, node: Node | None, at: int) -> CType:
        """The type of an expression, whose names mean what they do at byte `at`."""
        return self.resolved(self._of(node, at)) if node else CType()

    def _of(self, node: Node, at: int) -> CType:
        if cast := as_cast(node):
            return type_spelled_by(cast[0])
        match node.type:
            case "identifier":
                if found := self.declaration(text(node), at):
                    return found[1]
                return self._members.get(text(node), CType())
            case "parenthesized_expression":
                return self.of(next(iter(children(node)), None), at)
            case "pointer_expression":
                stars = 1 if operator(node) == "&" else -1
                return self.of(field_of(node, "argument"), at).deeper(stars)
            case "subscript_expression":
                return self.of(field_of(node, "argument"), at).deeper(-1)
            case "update_expression":
                return self.of(field_of(node, "argument"), at)
            case "field_expression":
                return self.member(
                    self.of(field_of(node, "argument"), at), text(field_of(node, "field"))
                )
            case "binary_expression" if operator(node) in "+-":
                left = self.of(field_of(node, "left"), at)
                right = self.of(field_of(node, "right"), at)
                return left if left.depth and not right.depth else CType()
            case "call_expression" if _RETURNS_BYTES.fullmatch(callee(node)):
                return CType("unsigned char", 1, 1)
            case "call_expression" if callee(node) in ("data", "c_str"):
                return self.of(field_of(field_of(node, "function"), "argument"), at)
        return CType()

    def member(self, owner: CType, name: str) -> CType:
        record = self.records.get(self.resolved(owner).name)
        if record and name in record.members:
            return self.resolved(record.members[name])
        return CType()

    def widths_in(self, kind: CType, depth: int = 3) -> set[int]:
        """Return the widths of the numbers in a value, an array or a record."""
        kind = self.resolved(kind)
        if kind.width:
            return {kind.width}
        record = self.records.get(kind.name)
        members = record.members.values() if record and depth else ()
        return {width for each in members for width in self.widths_in(each, depth - 1)}
