"""Linting one module: find the sites, then judge each by its reach and its surroundings."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from endian.lint.findings import LintFinding
from endian.lint.python import array_checks, value_checks
from endian.lint.python.flow import Reach, Site, stores
from endian.lint.python.guards import Awareness, Guards
from endian.lint.python.index import ModuleIndex

_CHECKS = {
    name: checks
    for names, checks in (
        (" ".join(value_checks.STRUCT_CALLS), [value_checks.struct_call]),
        ("Struct", [value_checks.struct_object]),
        (
            "array frombuffer fromfile fromstring frombytes memmap ndarray cast",
            [array_checks.array_from_bytes],
        ),
        ("tobytes tofile tostring", [array_checks.array_to_bytes]),
        (
            "readinto recv_into write send sendall update md5 sha1 sha256 b64encode",
            [array_checks.whole_buffer],
        ),
        ("bytes bytearray", [array_checks.whole_buffer, value_checks.wide_text]),
        ("from_buffer from_buffer_copy", [array_checks.ctype_from_bytes]),
        ("view", [array_checks.array_view]),
        ("to_bytes from_bytes", [value_checks.integer_bytes]),
        ("byteswap", [array_checks.blind_swap]),
        ("encode decode str open", [value_checks.wide_text]),
        ("make_tensor", [array_checks.raw_tensor]),
    )
    for name in names.split()
}
# Most modules have none of these, and need no index.
WORTH_A_LOOK = re.compile(
    r"import\b.*\b(?:struct|array|numpy|torch|ctypes)\b|from (?:struct|array|numpy|torch|ctypes)"
    r"|\.(?:tobytes|tofile|byteswap|view|itemsize|dtype)\b|memoryview|\.cast\(.[A-Za-z]\W\W|byteorder"
    r"|from_buffer|Struct\(|make_tensor|['\"][uU](?:tf|TF)?[-_ ]?(?:16|32)"
)


def lint_module(path: Path, source: str, tree: ast.Module) -> Iterator[LintFinding]:
    if not WORTH_A_LOOK.search(source):
        return
    index = ModuleIndex(tree)
    lines = source.split("\n")
    guards = Guards(index, path, lines)
    found = list(_sites(index))
    tensors = {part for each in found if each.rule == "EP009" for part in ast.walk(each.node)}
    for site in found:
        node = site.node
        if site.reach is Reach.HOST or (site.rule == "EP003" and node in tensors):
            continue
        if (awareness := guards.at(node)) is not Awareness.GUARDED:
            function = index.scope[node].name
            likely = _is_likely(site, awareness, function, guards)
            column = len(lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="ignore"))
            yield LintFinding(
                path, node.lineno, column + 1, site.rule, site.message, likely, function
            )


def _sites(index: ModuleIndex) -> Iterator[Site]:
    for call in index.calls:
        for check in _CHECKS.get(index.dotted(call.func).rpartition(".")[2], ()):
            yield from check(index, call)
    for node in index.attributes.get("data", ()):
        yield from array_checks.array_data(index, node)


def _is_likely(site: Site, awareness: Awareness, function: str, guards: Guards) -> bool:
    if site.needs is None or awareness is Awareness.MUCH or function == "__hash__":
        return False
    if site.rule == "EP008" and guards.mentions(site.node, "BOM|bom"):
        return False
    if guards.in_tests or function.startswith("test_"):
        # A test that makes its own input in host order passes on any host.
        return site.reach >= Reach.FIXED
    reach = max(site.reach, Reach.OUTSIDE) if stores(function) else site.reach
    return reach >= max(site.needs, Reach.OUTSIDE if awareness else Reach.UNKNOWN)
