"""What can depend on byte order by itself: modules, a few of their names, and wide codecs."""

import re
import sys
import sysconfig
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

CHILD, CODEC, THREAD = "a child process", "a wide codec", "another thread"

# The standard library's compiled modules whose results are the same on every CPU.
_PORTABLE = {
    name
    for names in (
        # The interpreter: objects, never their memory.
        "builtins sys gc atexit faulthandler _abc _ast _contextvars _imp _opcode _thread _tokenize",
        "_types _typing _warnings _weakref _asyncio _queue _signal",
        "itertools _bisect _collections _functools _heapq _operator",
        # Numbers and text.
        "math cmath _decimal _random _statistics time _datetime _zoneinfo _uuid",
        "unicodedata pyexpat _codecs _csv _elementtree _json _locale _sre _string",
        # Formats that fix their own order.
        "binascii zlib _bz2 _lzma _zstd",
        "_blake2 _hashlib _hmac _md5 _sha1 _sha2 _sha256 _sha3 _sha512",
        # The system: these move bytes without reading them. `_NAMES` has the exceptions.
        "posix errno grp pwd select _io _socket _ssl _stat",
    )
    for name in names.split()
}
# Its Python modules that hand out host order. The rest, such as zipfile, state an order.
_HOST_ORDER = {"aifc", "ctypes", "dbm", "pickle", "shelve", "sqlite3", "struct", "sunau", "wave"}
_NAMES = {
    (module, name): cause or f"{module}.{name}"
    for module, names, cause in (
        ("sys", "byteorder", None),
        ("platform", "machine processor uname", None),
        ("socket", "htonl htons ntohl ntohs", None),
        ("codecs", "BOM", CODEC),
        ("os", "fork forkpty posix_spawn posix_spawnp system", CHILD),
        ("os", "execl execle execlp execlpe execv execve execvp execvpe", CHILD),
        ("os", "spawnl spawnle spawnlp spawnlpe spawnv spawnve spawnvp spawnvpe", CHILD),
        ("pty", "fork spawn", CHILD),
        ("_thread", "start_new_thread", THREAD),
        ("sys", "setprofile settrace", "another tracer"),
    )
    for name in names.split()
}
# Its functions that count when they run, whoever called them.
_FUNCTIONS = {
    ("subprocess", "_execute_child"): CHILD,
    ("multiprocessing.process", "start"): CHILD,
    ("threading", "start"): THREAD,
}
_RUNNER = ("_pytest", "pytest", "pluggy", "xdist", "execnet", "_endian", "_endian_plugin")
# Plugins that look at every fixture and test. What they call to do so is not the test's doing.
ONLOOKERS = ("_hypothesis_pytestplugin",)
_OURS = ("endian.qemu.pytest_runs", "endian.qemu.plugin")
_STANDARD = sysconfig.get_path("stdlib")
# With no order after it, or with a width still to be filled in.
_WIDE = re.compile(r"(?i)utf[-_ ]?(?:(?:16|32)(?![-_ ]?[lb]e)|[%{]|\Z)|\Au(?:16|32)\Z")


def names_wide_codec(text: str | bytes) -> bool:
    return bool(_WIDE.search(text if isinstance(text, str) else text.decode("latin-1")))


def namespace_of(module: ModuleType) -> dict[str, Any]:
    # A lazy module would load if asked for an attribute in the usual way.
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def name_of(namespace: Mapping[str, Any]) -> str:
    name = namespace.get("__name__")
    return name if isinstance(name, str) else ""


def is_loaded(namespace: Mapping[str, Any]) -> bool:
    """False for that of a module which has left `sys.modules`."""
    return "__spec__" not in namespace or name_of(namespace) in sys.modules


class Causes:
    """Each `of_` method gives the cause in words, or None. None of them runs the user's code."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._trusted: set[str] = set()
        self._compiled: set[str] = set()
        self._count = 0

    def is_trusted(self, module: str) -> bool:
        """Is it the standard library's or the test runner's? Their Python code is not followed."""
        self._look_at_new_modules()
        return module in self._trusted

    def of_module(self, module: str) -> str | None:
        top = module.partition(".")[0]
        if self.is_trusted(module):
            hands_out = top in _HOST_ORDER or top in self._compiled
            return top.lstrip("_") if hands_out else None
        # Its Python code is likely to handle compiled objects, which nothing shows.
        return f"compiled {top}" if top in self._compiled else None

    def of_function(self, module: str, name: str) -> str | None:
        """For a trusted function that has started."""
        if module in ("encodings.utf_16", "encodings.utf_32"):
            return CODEC
        return _FUNCTIONS.get((module, name)) or self.of_module(module)

    def of_attribute(self, module: str, name: str) -> str | None:
        return _NAMES.get((module, name))

    def of_value(self, value: object) -> str | None:
        kind = type(value)
        if issubclass(kind, ModuleType):
            return self.of_module(name_of(namespace_of(value)))  # type: ignore[arg-type]
        if kind in (FunctionType, BuiltinFunctionType):
            return self.of_module(value.__module__ or "")
        for base in bases(value if issubclass(kind, type) else kind):
            if cause := self.of_module(module_of(base)):
                return cause
        return None

    def _look_at_new_modules(self) -> None:
        if len(sys.modules) == self._count:
            return
        self._count = len(sys.modules)
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            module, top = sys.modules.get(name), name.partition(".")[0]
            if module is None or not issubclass(type(module), ModuleType):
                continue
            file = str(namespace_of(module).get("__file__") or _STANDARD)
            # A project may have a module that is called as one of Python's.
            standard = top in sys.stdlib_module_names and file.startswith(_STANDARD)
            if standard or top in _RUNNER + ONLOOKERS or name.startswith(_OURS):
                self._trusted.add(name)
            compiled = file.endswith(tuple(EXTENSION_SUFFIXES)) or name in sys.builtin_module_names
            if compiled and name not in _PORTABLE:
                self._compiled.add(top)


def bases(kind: Any) -> tuple[type, ...]:
    return type.__dict__["__mro__"].__get__(kind)  # type: ignore[no-any-return]


def module_of(kind: type) -> str:
    try:
        name = type.__dict__["__module__"].__get__(kind)
    except AttributeError:
        return ""
    return name if isinstance(name, str) else ""
