"""Find the Rust calls and casts that depend on byte order, and judge each by its data flow."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tree_sitter import Node

from endian.lint.findings import LintFinding
from endian.lint.nodes import arguments, children, field_of, operator, position, text
from endian.lint.rust.flow import (
    consumers,
    expected_width,
    is_pointer_cast,
    other_uses,
    sources,
    type_width,
    value_width,
)
from endian.lint.rust.index import (
    MAY_HAVE_FINDINGS,
    RustIndex,
    Surroundings,
    callee,
    operand,
    receiver,
    type_arguments,
)

_CONVERTS = re.compile(r"(from|to)_[lb]e")
_STATED_BYTES = re.compile(r"(from|to)_[lb]e_bytes|(get|put)_[uif]\d+(_le)?")
_NATIVE_BYTES = re.compile(r"(from|to)_ne_bytes|(get|put)_[uif](16|32|64|128)_ne")
_BYTEORDER = re.compile(r"(read|write)_[uif](16|24|32|48|64|128|int)(_into)?")
_TRANSMUTES = re.compile(r"transmute(_copy)?|(try_|must_)?cast(_ref|_mut)?")
_SLICE_CASTS = re.compile(
    r"(try_|must_)?cast_(slice|slice_mut|vec)|(try_)?from_bytes(_mut)?|pod_read_unaligned"
)
_READS = re.compile(r"read(_exact|_to_end|_at|_exact_at)?|recv(_from)?|fill_buf|finalize|digest")
_WRITES = re.compile(
    r"write(_all|_bytes)?(_at)?|send(_to)?|put(_slice)?|update|digest|encode|serialize_\w+"
)
_HOST_CALL = re.compile(
    r"^libc::(?!p?(read|write)|send|recv)|\b(ioctl|[gs]etsockopt|write_buffer|create_buffer_init)$"
)
_HOST_CRATES = re.compile(rb"\b(libc|nix|rustix|winapi|windows_sys|wgpu|ash|gl)::|target_endian")
_HOST_CHANNEL = re.compile(rb"\blibc::(eventfd|timerfd_create|signalfd|inotify_init|AF_NETLINK)")
# A function's name can raise a finding to likely, if it says that the bytes are stored data.
_PARSES = re.compile(r"(?i)read|load|unpack|pars|from_bytes")
_DECODES = re.compile(r"(?i)deseriali|decode|hash|digest|crc|cksum")
_ENCODES = re.compile(r"(?i)write|save|pack|seriali|encode|hash|digest|crc|cksum|(to|as)_bytes")
_SAME_BYTES = re.compile(r"(?i)!?(0|0x(?!ff)(..)(_?\2)+)_?([ui]\w+)?|\[[^;]+;[^;]+\]")


@dataclass(frozen=True)
class _Reinterpretation:
    rule: str
    message: str
    value: Node | None
    widens: bool
    """Whether narrow elements, such as bytes, become a wider number."""
    needs_evidence: bool = True
    """Whether code that keeps its data in memory is often written this way on purpose."""


def lint_rust(path: Path, source: bytes) -> Iterator[LintFinding]:
    if not MAY_HAVE_FINDINGS.search(source):
        return
    index = RustIndex(source)
    calls_host = bool(_HOST_CRATES.search(source))
    opens_channel = bool(_HOST_CHANNEL.search(source))
    for node, around in index.candidates.items():
        function = text(field_of(around.function, "name"))
        if found := _native_bytes(index, node) or _cast(index, node, around):
            rule, message = found.rule, found.message
            is_named = not calls_host and _is_named_for_storage(function, found)
            likely = _judge(index, node, found, around, is_named or not found.needs_evidence)
            if likely and opens_channel and found.rule == "ER001":
                likely = False  # The kernel's own descriptors carry numbers in host order.
        elif _CONVERTS.fullmatch(callee(node)):
            rule, message = "ER003", f"{callee(node)} swaps this value on one kind of host only"
            likely = _judge_swap(index, node, around)
        else:
            continue
        if likely is not None:
            # In a chain of calls over several lines, the method's own line is the one to show.
            place = field_of(field_of(node, "function"), "field") or node
            yield LintFinding(path, *position(place, source), rule, message, likely, function)


def _is_named_for_storage(function: str, found: _Reinterpretation) -> bool:
    if not found.widens:
        return bool(_ENCODES.search(function))
    is_field = "[" in text(found.value)  # A part of a larger buffer.
    return bool(_DECODES.search(function) or (is_field and _PARSES.search(function)))


def _native_bytes(index: RustIndex, call: Node) -> _Reinterpretation | None:
    name, function = callee(call), field_of(call, "function")
    if name in ("map", "flat_map") and (given := arguments(call)):
        name, function = text(field_of(given[0], "name")), given[0]  # `.map(u32::from_ne_bytes)`
    if _BYTEORDER.fullmatch(name) and function:
        order = field_of(function, "type_arguments") or field_of(function, "path")
        if not re.search(r"\b(NativeEndian|NE)\b", text(order)):
            return None
    elif not _NATIVE_BYTES.fullmatch(name):
        return None
    value = operand(call)
    is_one_byte = name == "to_ne_bytes" and value_width(index, value) == 1
    if is_one_byte or type_width(index, field_of(function, "path")) == 1:
        return None
    message = f"{name} uses the host's byte order"
    return _Reinterpretation("ER001", message, value, name.startswith(("from", "get", "read")))


def _cast(index: RustIndex, node: Node, around: Surroundings) -> _Reinterpretation | None:
    name, value, types = callee(node), operand(node), type_arguments(node)
    is_method = receiver(node) is not None
    is_transmute = bool(_TRANSMUTES.fullmatch(name)) and not is_method
    if is_pointer_cast(node):
        name, new = "a pointer cast", type_width(index, field_of(node, "type"))
    elif name in ("bytes_of", "bytes_of_mut"):
        new = 1
    elif name in ("align_to", "align_to_mut") or (name == "cast" and "ptr" in text(value)):
        new = type_width(index, types[-1]) if types else 0
    elif is_transmute or (_SLICE_CASTS.fullmatch(name) and _is_bytemuck(index, node)):
        new = type_width(index, types[-1]) if types else 0
        new = new or expected_width(index, node, around.function)
        if not new and any(map(_is_io, consumers(index, node))):
            new = 1
    else:
        return None
    old = (type_width(index, types[0]) if types[1:] else 0) or value_width(index, value)
    if not old or not new or old == new:
        return None
    message = f"{name} from {old}-byte to {new}-byte elements depends on the host's byte order"
    # Pointers to numbers become byte pointers all the time, only to be copied or passed to C.
    is_load = old == 1 and name in ("a pointer cast", "cast")
    return _Reinterpretation("ER002", message, value, new > old, not (is_transmute or is_load))


def _is_bytemuck(index: RustIndex, call: Node) -> bool:
    path = re.match(r"(?:\w*::)*?(\w+)::\w+(::<|$)", text(field_of(call, "function")))
    return path[1] == "bytemuck" if path else b"bytemuck" in index.source and not receiver(call)


def _judge(
    index: RustIndex, node: Node, found: _Reinterpretation, around: Surroundings, suggested: bool
) -> bool | None:
    """Return whether the finding is likely, or None if the byte order cannot matter."""
    before, after = list(sources(index, found.value)), list(consumers(index, node))
    made_by = [each for each in before if each not in index.variables]
    others = list(other_uses(index, before))
    if after and all(_cancels(each, found.widens) for each in after):
        return None
    is_filled = any(each != node and each not in after for each in others) and found.widens
    if made_by and not is_filled and all(_is_neutral(each, found.widens) for each in made_by):
        return None
    calls = [callee(each) for each in (*made_by, *after, *others)]
    if any(_CONVERTS.fullmatch(name) for name in calls):
        return False
    if any(_STATED_BYTES.fullmatch(callee(each)) for each in (made_by if found.widens else after)):
        return True
    if not found.widens and any(map(_compares_with_literal, after)):
        return True
    if around.in_tests or around.in_hasher or around.tests_host:
        return False
    if found.widens:
        is_literal = any(text(each).startswith(('b"', "include_bytes!")) for each in made_by)
        is_stored = is_literal or any(
            _READS.fullmatch(callee(e)) for e in (node, *made_by, *others)
        )
    else:
        is_stored = any(_is_io(each) or _is_output(index, each) for each in after)
    is_stream = _BYTEORDER.fullmatch(callee(node)) and receiver(node)
    return bool(is_stored or is_stream or suggested) or any(
        _takes_a_part(e, found.widens) for e in after
    )


def _is_io(call: Node) -> bool:
    return bool(_WRITES.fullmatch(callee(call)) or _READS.fullmatch(callee(call)))


def _is_output(index: RustIndex, call: Node) -> bool:
    """Whether bytes are handed to Python, or appended to a buffer of the caller's."""
    variable = index.variables.get(receiver(call) or call)
    is_buffer = variable is not None and text(variable.declared_type) == "&mut Vec<u8>"
    return is_buffer or text(field_of(call, "function")).startswith("PyBytes::new")


def _compares_with_literal(consumer: Node) -> bool:
    """Whether bytes meet a literal, in a comparison or in the tuple that `assert_eq!` takes."""
    sides = children(consumer) if consumer.type in ("tuple_expression", "binary_expression") else []
    return any(re.match(r'&?(\[\d[^;]*\]$|b")', text(each)) for each in sides[:2])


def _cancels(consumer: Node, widened: bool) -> bool:
    """Whether this use gives the same result on every host, or needs the host's order."""
    name = callee(consumer)
    if _HOST_CALL.search(text(field_of(consumer, "function"))):
        return True
    if not widened:
        return name in ("from_ne_bytes", "len")
    if operator(consumer) in ("==", "!=", "&"):
        sides = children(consumer)
        read_alike = all(callee(each) == "from_ne_bytes" for each in sides)
        return read_alike or any(_SAME_BYTES.fullmatch(text(each)) for each in sides)
    return name in ("to_ne_bytes", "count_ones", "count_zeros") or bool(_CONVERTS.fullmatch(name))


def _is_neutral(source: Node, widened: bool) -> bool:
    """Whether a value is already converted, makes a round trip, or reads the same both ways."""
    if widened:
        is_uniform = bool(_SAME_BYTES.fullmatch(text(source)))
        return is_uniform or callee(source) in ("to_ne_bytes", "octets")
    if text(field_of(source, "field")) == "s_addr":
        return True  # The C library keeps an address in network order.
    return callee(source) == "from_ne_bytes" or bool(_CONVERTS.fullmatch(callee(source)))


def _takes_a_part(consumer: Node, widened: bool) -> bool:
    """Whether this use takes a part of the value by its position."""
    if not widened:
        is_pattern = text(field_of(consumer, "pattern")).startswith("[")
        return is_pattern or consumer.type == "index_expression"
    if consumer.type == "type_cast_expression":
        return text(field_of(consumer, "type")) == "u8"
    is_masked = operator(consumer) == "&" and children(consumer)[-1].type == "integer_literal"
    is_masked = is_masked and not _cancels(consumer, widened)
    is_scanned = callee(consumer) in ("trailing_zeros", "leading_zeros", "swap_bytes")
    return is_masked or is_scanned or operator(consumer) in ("<<", ">>")


def _judge_swap(index: RustIndex, call: Node, around: Surroundings) -> bool | None:
    """Judge a call such as from_le, which suits raw memory but not a number that is decoded."""
    made_by = [each for each in sources(index, operand(call)) if each not in index.variables]
    after = list(consumers(index, call))
    if any(re.fullmatch(r"from_[lb]e_bytes", callee(each)) for each in made_by):
        return None if any(callee(each) == "to_ne_bytes" for each in after) else not around.in_tests
    if any(re.fullmatch(r"to_[lb]e_bytes", callee(each)) for each in after):
        return None if any(callee(each) == "from_ne_bytes" for each in made_by) else True
    if callee(call).startswith("from"):
        if any(each.type == "binary_expression" and ">>" in text(each) for each in made_by):
            return not around.in_tests
        if made_by and all(each.type == "integer_literal" for each in made_by):
            return False
    return None
