"""Follow a Rust value back to where it came from and on to its uses, and find its width."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from tree_sitter import Node

from endian.lint.nodes import arguments, children, field_of, text
from endian.lint.rust.index import RustIndex, callee, operand, receiver

# These calls return the memory of their operand, or a part or copy of it, at the same width.
_PASSES_ON = re.compile(
    r"as_(mut_)?(ptr|slice|ref)|as_mut|to_vec|to_owned|clone|copied|try_into|try_from|unwrap|expect"
    r"|ok|ok_or|map_err|add|offset|get(_unchecked)?(_mut)?|(into_)?iter(_mut)?|chunks(_exact)?(_mut)?"
    r"|from_raw_parts(_mut)?|read_(unaligned|volatile)|Ok|Some|collect"
)
_COLLECTS = ("extend", "extend_from_slice", "copy_from_slice", "clone_from_slice", "push")
_WRAPPERS = {"reference_expression", "parenthesized_expression", "try_expression", "unsafe_block"}
_CONTAINERS = {"Vec", "Box", "Cow", "Arc", "Rc", "MaybeUninit", "Wrapping", "Result", "Option"}
_NUMBER = re.compile(r"[uif](8|16|32|64|128|size)$")
_DEPTH = 12
_BREADTH = 12  # The uses of a variable to follow, so that time stays linear.


def wrapped(node: Node) -> Node | None:
    """Return the expression whose memory `node` only passes on, if there is one."""
    inner = children(node)
    if node.type in _WRAPPERS or node.type == "block":
        return inner[-1] if inner else None
    if node.type == "expression_statement" and node.children[-1].type != ";":
        return inner[0]  # A block such as `unsafe { .. }` at the end of a function.
    is_dereference = node.type == "unary_expression" and text(node.child(0)) == "*"
    if is_dereference or node.type == "index_expression":
        return inner[0]
    name, path = callee(node), text(field_of(node, "function"))
    is_pointer_read = name == "read" and (not arguments(node) or path.endswith("ptr::read"))
    return operand(node) if is_pointer_read or _PASSES_ON.fullmatch(name) else None


def is_pointer_cast(node: Node) -> bool:
    return node.type == "type_cast_expression" and text(field_of(node, "type")).startswith("*")


def sources(index: RustIndex, node: Node | None, depth: int = _DEPTH) -> Iterator[Node]:
    """Yield the expressions that gave a value, and the variables that it passed through."""
    if node is None:
        return
    inner = operand(node) if is_pointer_cast(node) else wrapped(node)
    if inner and depth:
        yield from sources(index, inner, depth - 1)
        return
    yield node
    if node.type == "array_expression" and depth > 2:  # `[b[0], b[1]]` comes from `b`.
        elements = [each for each in children(node) if each.type == "index_expression"]
        yield from sources(index, next(iter(elements), None), depth - 3)
    if (variable := index.variables.get(node)) and depth > 2:
        for value in variable.values[:4]:
            yield from sources(index, value, depth - 3)


def consumers(index: RustIndex, node: Node, depth: int = _DEPTH) -> Iterator[Node]:
    """Yield the calls, operations and items in which a value ends up."""
    parent = index.parent.get(node)
    while parent and parent.type in ("arguments", "generic_function"):
        parent = index.parent[parent]
    if parent and parent.type == "field_expression":
        call = index.parent[parent]
        call = index.parent[call] if call.type == "generic_function" else call
        parent = call if receiver(call) == node else parent
    if parent is None:
        return
    if parent.type == "closure_expression" and depth:
        call = index.parent[index.parent[parent]]
        if callee(call) in ("map", "flat_map"):
            yield from consumers(index, call, depth - 1)
            return
    holder = None
    if parent.type == "let_declaration":
        holder = index.variables.get(parent)
    elif parent.type == "assignment_expression" and field_of(parent, "right") == node:
        holder = index.variables.get(children(parent)[0])
    elif callee(parent) in _COLLECTS and receiver(parent) != node:
        holder = index.variables.get(next(sources(index, receiver(parent)), parent))
    if holder:
        at = bisect_right(holder.uses, node.start_byte, key=lambda use: use.start_byte)
        followed = holder.uses[at : at + _BREADTH] if depth > 4 else []
        for use in followed:
            yield from consumers(index, use, depth - 5)
        if at + len(followed) < len(holder.uses):
            yield parent  # The other uses are unknown.
    if parent.type == "index_expression" and children(parent)[-1].type == "integer_literal":
        yield parent
    if depth and (wrapped(parent) == node or is_pointer_cast(parent)):
        yield from consumers(index, parent, depth - 1)
    elif not holder or callee(parent):
        yield parent


def other_uses(index: RustIndex, nodes: list[Node]) -> Iterator[Node]:
    """Yield what else is done with the variables among `nodes`, such as filling them."""
    for node in nodes:
        if variable := index.variables.get(node):
            for use in dict.fromkeys(variable.uses[:4] + variable.uses[-4:]):
                yield from consumers(index, use, 4)


def type_width(index: RustIndex, node: Node | None, depth: int = 6) -> int:
    """Return the width of the numbers in a type, in bytes, or 0 if it is not known."""
    if node is None or depth <= 0:
        return 0
    if number := _NUMBER.match(text(node)):
        return 8 if number[1] == "size" else int(number[1]) // 8
    if node.type in ("reference_type", "pointer_type", "array_type"):
        return type_width(index, field_of(node, "element") or field_of(node, "type"), depth - 1)
    if node.type == "generic_type" and text(field_of(node, "type")).split("::")[-1] in _CONTAINERS:
        inner = [e for e in children(field_of(node, "type_arguments")) if e.type != "lifetime"]
        return type_width(index, next(iter(inner), None), depth - 1)
    if node.type.endswith("field_declaration_list"):  # A structure counts as its widest number.
        fields = [field_of(each, "type") or each for each in children(node)]
        return max((type_width(index, each, depth - 2) for each in fields[:32]), default=0)
    if node.type == "tuple_type":
        return _only({type_width(index, each, depth - 1) for each in children(node)})
    return _named_width(index, text(node), depth)


def _named_width(index: RustIndex, name: str, depth: int = 6) -> int:
    return _only({type_width(index, each, depth - 1) for each in index.types.get(name, [])[:8]})


def _only(widths: set[int]) -> int:
    return widths.pop() if len(widths) == 1 else 0


def value_width(index: RustIndex, node: Node | None, depth: int = _DEPTH) -> int:
    """Return the width of the numbers in an expression, in bytes, or 0 if it is not known."""
    if node is None or not depth:
        return 0
    if variable := index.variables.get(node):
        if variable.declared_type:
            return type_width(index, variable.declared_type)
        return value_width(index, next(iter(variable.values), None), depth - 1)
    match node.type:
        case "type_cast_expression" if not re.fullmatch(r"\*\w+ _", text(field_of(node, "type"))):
            return type_width(index, field_of(node, "type"))
        case "type_cast_expression":
            return value_width(index, operand(node), depth - 1)
        case "field_expression":
            return _named_width(index, text(field_of(node, "field")))
        case "array_expression" | "binary_expression":
            return value_width(index, next(iter(children(node)), None), depth - 1)
        case "struct_expression":
            return _named_width(index, text(field_of(node, "name")))
        case "string_literal":
            return 1
        case "integer_literal" | "float_literal" | "macro_invocation":
            suffix = re.match(r"(?:vec!\[)?(?:0x[\da-f_]+|[\d_.b]+)([uif](\d+))\b", text(node))
            return int(suffix[2]) // 8 if suffix else 0
    if inner := wrapped(node):
        return value_width(index, inner, depth - 1)
    if re.fullmatch(r"as_bytes|to_[lbn]e_bytes|read|fill_buf", callee(node)):
        return 1
    return _named_width(index, callee(node))


def expected_width(index: RustIndex, node: Node, function: Node | None) -> int:
    """Return the width that Rust infers for a result from the place where it is used."""
    parent = index.parent[node]
    while parent.type != "index_expression" and wrapped(parent) == node:
        node, parent = parent, index.parent[parent]
    if parent.type in ("return_expression", "function_item"):
        return type_width(index, field_of(function, "return_type"))
    if parent.type == "assignment_expression":
        return value_width(index, field_of(parent, "left"))
    return (
        type_width(index, field_of(parent, "type")) if parent.type != "type_cast_expression" else 0
    )
