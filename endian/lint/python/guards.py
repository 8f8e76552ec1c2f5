"""How much the code around a finding knows about byte order."""

import ast
import re
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from endian.lint.markers import SAYS_HOST_ORDER
from endian.lint.python.index import ModuleIndex, Scope, last_name

_ORDER_WORD = re.compile(r"(?i)endian|byte_?order|swap|isnative|^_*(is_)?(le|be|little|big)$")
_HOST_WORD = re.compile(r"(?i)(host|native|sys|machine|platform|cpu)\w*(endian|order|little|big)")
_HOST_TESTS = {"sys.byteorder", "numpy.little_endian"}
# Interfaces of the kernel, of devices and of other code in the process, which use host order.
_LOCAL_WORD = re.compile(
    r"(?i:ioctl|sockopt|sysctl|netlink|inotify|cmsg|sockaddr|eventfd|shared_?mem|windll|cuda)"
    r"|^(fcntl|gl[A-Z]\w+|SCM_\w+|SOL_\w+|AF_(UNIX|CAN|PACKET|BLUETOOTH)|pipe|Pipe|ffi|_?shm)$"
)
_LOCAL_MODULES = {"fcntl", "termios", "winreg", "msvcrt", "_winapi", "win32api", "win32file"}
_LOCAL_MODULES |= {"OpenGL", "moderngl", "wgpu", "pyglet", "pygame", "pycuda", "pyopencl", "cupy"}
_LOCAL_MODULES |= {"pyaudio", "sounddevice", "cffi", "_cffi_backend"}
_TEST_FILE = re.compile(r"(?i)(test|bench)_.*|.*_tests?|conftest|tests?")
_KERNEL = re.compile(r"(?i)netlink|inotify|socketcan|^AF_CAN$|^NLM")
_DEVICE = re.compile(r"/dev/(u?input|hidraw|net/tun|kvm|fuse|bpf)|/proc/\S*(auxv|pagemap)")


class Awareness(IntEnum):
    NONE = 0
    SOME = 1
    """Host order may well be meant: only bytes that are seen to leave the process count."""
    MUCH = 2
    """The function deals with byte order, or with the kernel or a device."""
    GUARDED = 3
    """The code runs on one kind of host, or its function converts for the other."""


class Guards:
    def __init__(self, index: ModuleIndex, path: Path, lines: list[str]) -> None:
        self._index, self._lines = index, lines
        self._names = (path.parent.name, path.stem)
        self._known: dict[Scope, Awareness] = {}
        self.in_tests = bool(_TEST_FILE.fullmatch(path.stem))

    def at(self, node: ast.AST) -> Awareness:
        found = self._of_module
        for above in self._index.ancestors(node):
            tests = getattr(above, "decorator_list", [])
            if isinstance(above, ast.If | ast.IfExp):
                tests = [above.test]
            for part in (part for test in tests for part in ast.walk(test)):
                if self._asks_host(part):
                    return Awareness.GUARDED
                if self._may_ask_host(part):
                    found = Awareness.MUCH
        scope = self._index.scope[node]
        if scope not in self._known:
            self._known[scope] = self._of_function(scope)
        return max(found, self._known[scope])

    def mentions(self, node: ast.AST, pattern: str) -> bool:
        return any(re.search(pattern, word) for word in self._index.scope[node].words)

    def _of_function(self, scope: Scope) -> Awareness:
        if scope is self._index.top:
            return Awareness.NONE
        words = scope.words - {"byteswap", "swapaxes", "swapcase"}
        if any(_LOCAL_WORD.search(word) for word in words):
            return Awareness.MUCH
        for branch in (
            e for e in ast.walk(scope.node) if isinstance(e, ast.If | ast.IfExp | ast.Assert)
        ):
            if self._decides_order(branch):
                return Awareness.MUCH
        first, last = getattr(scope.node, "lineno", 1), getattr(scope.node, "end_lineno", 0)
        if SAYS_HOST_ORDER.search("\n".join(self._lines[first - 1 : last])):
            return Awareness.MUCH
        if "newbyteorder" in words or any(_HOST_WORD.search(word) for word in words):
            return Awareness.MUCH
        return Awareness.NONE

    def _decides_order(self, branch: ast.If | ast.IfExp | ast.Assert) -> bool:
        parts = list(ast.walk(branch.test))
        names = [last_name(each) for each in parts]
        if any(map(self._asks_host, parts)) or any("swap" in each.lower() for each in names):
            return True
        if isinstance(branch.test, ast.Compare):
            sides = [branch.test.left, *branch.test.comparators]
            if all(_ORDER_WORD.search(last_name(each)) for each in sides):
                return True  # One order against another, which is likely the host's.
        # A magic number in the array says whether to swap it.
        indexed = {last_name(each.value) for each in parts if isinstance(each, ast.Subscript)}
        return any(
            last_name(swap.value) in indexed and branch in self._index.ancestors(swap)
            for swap in self._index.attributes.get("byteswap", ())
        )

    @cached_property
    def _of_module(self) -> Awareness:
        index = self._index
        modules = {name.partition(".")[0] for name in index.imports.values()}
        words = {word for scope in set(index.scope.values()) for word in scope.words}
        if any(map(_KERNEL.search, (*words, *self._names))) or any(
            map(_DEVICE.search, self._lines)
        ):
            return Awareness.MUCH
        asks = self._module_asks_host or any(
            re.fullmatch("(?i)endian(ness)?|byte_?order", name)
            for scopes in index.functions.values()
            for scope in scopes
            for name in scope.parameters
        )
        local = modules & _LOCAL_MODULES or any(map(_LOCAL_WORD.search, words))
        return Awareness.SOME if asks or local or self.in_tests else Awareness.NONE

    @cached_property
    def _module_asks_host(self) -> bool:
        def is_passed_on(node: ast.AST) -> bool:
            parent = self._index.parent[node]
            return isinstance(parent, ast.keyword) or last_name(parent).endswith("_bytes")

        return any(
            self._asks_host(each) and not is_passed_on(each)
            for name in ("byteorder", "little_endian")
            for each in self._index.attributes.get(name, ())
        )

    def _may_ask_host(self, node: ast.AST) -> bool:
        """`if header.is_big_endian` asks about the data, and is no guard."""
        name = last_name(node)
        if not _ORDER_WORD.search(name):
            return False
        is_global = name.isupper() or name in self._index.imports or isinstance(node, ast.Call)
        return is_global or "swap" in name.lower() or self._module_asks_host

    def _asks_host(self, node: ast.AST, depth: int = 2) -> bool:
        if not isinstance(node, ast.Name | ast.Attribute):
            return False
        name = last_name(node)
        if self._index.dotted(node) in _HOST_TESTS or _HOST_WORD.search(name) or name == "isnative":
            return True
        values = self._index.values(node)[:3] if depth else []
        tests = (each for each in values if not isinstance(each, ast.Call | ast.Dict | ast.List))
        return any(self._asks_host(part, depth - 1) for each in tests for part in ast.walk(each))
