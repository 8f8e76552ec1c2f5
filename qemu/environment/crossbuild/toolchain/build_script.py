"""Making a crate's build script take the decisions that it would take on s390x.

Cargo compiles `build.rs` for the host's CPU, so its `cfg` conditions describe the host, and rustc
has no option to change them. This answers them in the build's copy of the script.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_ON_S390X = {b"target_arch": b'"s390x"', b"target_endian": b'"big"'}


def as_on_s390x(script: Path) -> None:
    script.write_bytes(with_s390x_cfg(script.read_bytes()))


def with_s390x_cfg(source: bytes) -> bytes:
    """Replace each test of the CPU inside `cfg(...)`, `cfg!(...)` or `cfg_attr(...)`."""
    import tree_sitter_rust
    from tree_sitter import Language, Parser

    tokens = list(_tokens(Parser(Language(tree_sitter_rust.language())).parse(source).root_node))
    words = [source[token.start_byte : token.end_byte] for token in tokens]
    pieces, copied, depth = [], 0, 0
    for at, word in enumerate(words):
        before = words[max(0, at - 2) : at]
        opens_condition = before == [b"cfg", b"!"] or before[-1:] in ([b"cfg"], [b"cfg_attr"])
        if word == b"(" and (depth or opens_condition):
            depth += 1
        elif word == b")" and depth:
            depth -= 1
        elif depth and before[-1:] == [b"="] and before[0] in _ON_S390X:
            # With no arguments, `all` is always true and `any` is always false.
            answer = b"all()" if word == _ON_S390X[before[0]] else b"any()"
            pieces += [source[copied : tokens[at - 2].start_byte], answer]
            copied = tokens[at].end_byte
    return b"".join([*pieces, source[copied:]])


def _tokens(node: "Node") -> Iterator["Node"]:
    """Yield the tokens without the comments. A macro's arguments have no other structure."""
    if node.type.endswith("comment"):
        return
    if not node.children or node.type.endswith("_literal"):
        yield node
        return
    for child in node.children:
        yield from _tokens(child)
