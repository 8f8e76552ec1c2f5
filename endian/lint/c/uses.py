"""Follow a word that C code makes from bytes, to decide whether their order matters."""

import re

from tree_sitter import Node

from endian.lint.c.function import CFunction
from endian.lint.c.syntax import as_cast, callee, without_casts
from endian.lint.c.types import CType
from endian.lint.c.unit import Expression, Unit
from endian.lint.nodes import field_of, operator, text

_BITWISE = {"&", "|", "^", "&=", "|=", "^=", "==", "!=", "=", "~", "!"}
_SAME_BYTES = re.compile(r"(?i)~?(0|0x(?!ff)(..)\2+)[ul]*")
_IGNORES_ORDER = re.compile(
    r"(?i)\w*(popcount|popcnt|prefetch)\w*|(\w+_)?free|_*(atomic|sync|mm\d*|vld\dq?)_\w+"
)
_PASSES = {"parenthesized_expression", "pointer_expression", "subscript_expression"}


def use_of(unit: Unit, cast: Expression) -> str:
    """Classify the use of a cast pointer: neutral, shifted, value, or pointer if it is not read."""
    use, bitwise = "pointer", False
    for parent, child in cast.outwards():
        sign = operator(parent)
        if parent.type in _PASSES or as_cast(parent):
            if parent.type != "parenthesized_expression" and not as_cast(parent):
                use = "value"
        elif parent.type == "argument_list" and parent.parent:
            if as_cast(parent.parent):
                continue
            name = callee(parent.parent)
            if _IGNORES_ORDER.fullmatch(name) or (
                use == "value" and unit.definitions.converts(name)
            ):
                return "neutral"
            return use
        elif use == "pointer":
            if sign not in ("+", "-"):
                return "neutral" if parent.type == "binary_expression" else use
        elif sign in ("<<", ">>", "<<=", ">>="):
            return "shifted"
        elif sign in _BITWISE:
            sides = [field_of(parent, "left"), field_of(parent, "right")]
            other = next((each for each in sides if each and each != child), None)
            same = other and (_SAME_BYTES.fullmatch(text(other)) or _is_alike(other, cast))
            same = same or (sign in ("==", "!=") and re.match("(?i)0xf{8}", text(other)))
            if same and not re.search("<<|>>", text(other)):
                return "neutral"
            if sign == "=" or (other and without_casts(other).type == "number_literal"):
                return use
            bitwise = True
        else:
            tested = parent.type in ("if_statement", "while_statement", "condition_clause")
            return "neutral" if tested or (bitwise and sign in ("&&", "||")) else use
    return use


def _is_alike(other: Node, cast: Expression) -> bool:
    """Whether the other operand is read in the same way, so that the order cancels out."""
    parts = as_cast(cast.node)
    mark = text(parts[0]) if parts and cast.place == cast.node else callee(cast.place)
    return re.sub(r"const|\s", "", mark) in re.sub(r"const|\s", "", text(other))


def moves_words(where: Expression, function: CFunction, new: CType) -> bool:
    """Whether this is `out[i] = *(uint32_t *)in`, where `out` is such a cast too."""
    for parent, _ in where.outwards():
        if parent.type == "assignment_expression":
            target = re.match(r"\*?(\w+)(?=\[|\+\+)|\*(\w+)", text(field_of(parent, "left")))
            cast = rf"\(\s*{re.escape(new.name)}\s*\*"
            return bool(target and re.match(cast, function.assigned[target[1] or target[2]]))
        if parent.type not in _PASSES:
            break
    return False


def chosen_by_size(where: Expression, new: CType) -> bool:
    """Whether this reads an array of varying type, as in `case 4: x = *(uint32_t *)p`."""
    case = next((each for each, _ in where.outwards() if each.type == "case_statement"), None)
    return text(field_of(case, "value")) == str(new.width)
