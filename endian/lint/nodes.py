"""Helpers for tree-sitter's nodes, shared by the rules for C and for Rust."""

from tree_sitter import Node


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field_of(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def operator(node: Node) -> str:
    return text(field_of(node, "operator"))


def children(node: Node | None) -> list[Node]:
    return [each for each in node.named_children if "comment" not in each.type] if node else []


def arguments(call: Node) -> list[Node]:
    return children(field_of(call, "arguments"))


def position(node: Node, source: bytes) -> tuple[int, int]:
    """Return the line and the column, in characters. Both count from 1."""
    row, offset = node.start_point
    before = source[node.start_byte - offset : node.start_byte]
    return row + 1, len(before.decode(errors="replace")) + 1
