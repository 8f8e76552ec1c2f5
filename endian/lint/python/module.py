"""Lint one module: find the sites, then judge each by its reach and its surroundings."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from endian.lint.findings import LintFinding
from endian.lint.python import array_checks, value_checks
from endian.lint.python.flow import HOST_MODULES, Reach, Site, stores
from endian.lint.python.guards import Guards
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
        ("byteswap", [array_checks.unconditional_swap]),
        ("encode decode str open", [value_checks.wide_text]),
        ("htonl htons ntohl ntohs", [value_checks.network_swap]),
        ("make_tensor", [array_checks.raw_tensor]),
    )
    for name in names.split()
}
# Most modules match none of these patterns, and are not analysed further.
MAY_HAVE_FINDINGS = re.compile(
    r"import\b.*\b(?:struct|array|numpy|torch|ctypes)\b|from (?:struct|array|numpy|torch|ctypes)"
    r"|\.(?:tobytes|tofile|byteswap|view|itemsize|dtype)\b|memoryview|\.cast\(.[A-Za-z]\W\W|byteorder"
    r"|from_buffer|Struct\(|make_tensor|[nh]to[nh][sl]|['\"][uU](?:tf|TF)?[-_ ]?(?:16|32)"
)
_TEST_FILE = re.compile(r"test_.*|.*_test|conftest")
_HOST_API = re.compile(
    r"\.(AF_NETLINK|AF_CAN|SCM_RIGHTS|windll|inotify_init1?|ioctl)\b"
    r"|import netlink\b|from [\w.]*\bnetlink\b"
    r"|['\"]/dev/(u?input|hidraw|net/tun)"
)


def lint_module(path: Path, source: str, tree: ast.Module) -> Iterator[LintFinding]:
    if not MAY_HAVE_FINDINGS.search(source):
        return
    index = ModuleIndex(tree)
    lines = source.split("\n")
    guards = Guards(index, path)
    found = list(_sites(index))
    if not found:
        return
    tensors = {part for each in found if each.rule == "EP009" for part in ast.walk(each.node)}
    least = _least_reach(index, guards, path, source)
    for site in found:
        node = site.node
        if site.reach is Reach.HOST or (site.rule == "EP003" and node in tensors):
            continue
        if not guards.is_guarded(node):
            function = index.scope[node].name
            # Mixing a stated order with the host's is wrong whatever else is converted.
            mixes = site.rule in ("EP004", "EP010") and site.reach is Reach.FIXED
            likely = _is_likely(site, function, least) and (mixes or not guards.is_converted(node))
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


def _least_reach(index: ModuleIndex, guards: Guards, path: Path, source: str) -> Reach:
    """Decide how far this module's bytes must be seen to travel for a finding to be likely."""
    if _TEST_FILE.fullmatch(path.stem):
        return Reach.OUTSIDE  # A test that makes its own input in host order passes on any host.
    uses_host = any(map(HOST_MODULES.match, index.imports.values())) or _HOST_API.search(source)
    return Reach.OUTSIDE if uses_host or guards.module_tests_host else Reach.UNKNOWN


def _is_likely(site: Site, function: str, least: Reach) -> bool:
    if site.needs is None or function == "__hash__":
        return False
    reach = max(site.reach, Reach.OUTSIDE) if stores(function) else site.reach
    return reach >= max(site.needs, least)
