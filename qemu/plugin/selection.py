"""`--endian-select=bytes`: which tests can depend on byte order, judged by what they import.

The rule is coarse, so that it is sound. A module can depend on byte order if its source names
anything that is not known to be portable, or if it imports a module that can. A test can if its
file, a conftest file above it, a plugin of the project or the module of one of its fixtures can. It
also can if it shares a fixture's value, or a module's variables, with such code.
"""

import ast
import re
import sys
import sysconfig
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .protocol import Reached
from .state import SEND, module_attributes, module_file

# The standard modules that handle only objects, numbers, text or a format with a fixed order.
_PORTABLE = frozenset(
    """__future__ abc argparse ast asyncio atexit base64 binascii bisect builtins bz2 calendar cmath
    collections colorsys configparser contextlib contextvars copy csv dataclasses datetime decimal
    difflib enum errno fnmatch fractions functools gc getopt glob graphlib gzip hashlib heapq hmac
    html inspect io ipaddress itertools json keyword logging lzma math numbers operator os pathlib
    pprint queue random re reprlib secrets shlex shutil stat statistics string sys tempfile textwrap
    threading time tomllib traceback types typing unicodedata unittest urllib uuid warnings weakref
    zipfile zlib zoneinfo pytest _pytest pluggy""".split()  # noqa: SIM905
)
# The names by which those modules reach the host's order, another process, or code we cannot see.
_UNPORTABLE_NAME = re.compile(
    r"byteorder|memoryview|getbuffer|uname|__import__|eval|exec[lv]?[pe]*|importorskip|modules"
    r"|fork(pty)?|system|popen|(posix_)?spawn[lvpe]*|(create_)?subprocess\w*|get_extra_info"
    r"|getfixturevalue|same_bytes|endian|pytester|testdir|builtins|__builtins__"
)
# A codec with no byte order after its name, or with a width that is still to be filled in.
_WIDE_CODEC = re.compile(r"(?i)utf[-_ ]?(?:(?:16|32)(?![-_ ]?[lb]e)|[%{]|\Z)|\Au(?:16|32)\Z")
# The functions that take a codec, and its position among their arguments.
_TAKE_A_CODEC = {"encode": 0, "decode": 0, "read_text": 0, "write_text": 1, "TextIOWrapper": 1}
_TAKE_A_CODEC |= {"str": 1, "bytes": 1, "bytearray": 1, "open": 2}
_CONTAINERS = (dict, list, set, bytearray, deque)
_OURS = f"{Path(__file__).parent}/"
_STANDARD = sysconfig.get_path("stdlib")


class _Module(NamedTuple):
    # Why its own source can depend on byte order.
    reason: str | None
    imports: Sequence[object] = ()
    # Whether it has variables in which other code can leave a value.
    has_state: bool = False


class Selection:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._fixture_modules: dict[str, set[str]] = {}
        self._shared_fixtures: set[str] = set()

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        module = getattr(getattr(fixturedef, "func", None), "__module__", None) or "unknown"
        if not _is_portable(module):
            self._fixture_modules.setdefault(fixturedef.argname, set()).add(module)
            if fixturedef.scope != "function":
                self._shared_fixtures.add(fixturedef.argname)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        plugins = [each for each in self._config.pluginmanager.get_plugins() if _is_local(each)]
        tests = [item for item in session.items if isinstance(item, pytest.Function)]
        modules = {test: self._modules_of(test, plugins) for test in tests}
        reasons = {test: _first_reason(modules[test]) for test in tests}
        selected = [test for test in tests if reasons[test]]
        fixtures = self._shared_fixtures & {name for test in selected for name in test.fixturenames}
        reached = {module for test in selected for module in modules[test]}
        stateful = {
            m for each in reached for m in _closure(each) if _is_local(m) and _read(m).has_state
        }
        for test in (test for test in tests if not reasons[test]):
            shares_state = any(not stateful.isdisjoint(_closure(each)) for each in modules[test])
            if shares_state or not fixtures.isdisjoint(test.fixturenames):
                reasons[test] = "a value shared with such a test"
        self._config.stash[SEND](Reached({test.nodeid: why for test, why in reasons.items()}))

    def _modules_of(self, test: pytest.Function, plugins: Sequence[object]) -> list[object]:
        found = [test.module]
        for plugin in plugins:
            file = Path(module_file(plugin))
            if file.name != "conftest.py" or test.path.is_relative_to(file.parent):
                found.append(plugin)
        for fixture in test.fixturenames:
            found += map(sys.modules.get, self._fixture_modules.get(fixture, ()))
        return found


def _is_local(module: object) -> bool:
    """Whether it is a module of the project, and not an installed one or part of this plugin."""
    file = module_file(module)
    return bool(file) and "-packages/" not in file and not file.startswith(_OURS)


def _first_reason(modules: Sequence[object]) -> str | None:
    return next(filter(None, map(_reason_of, modules)), None)


@cache
def _reason_of(module: object) -> str | None:
    return next(filter(None, (_read(each).reason for each in _closure(module))), None)


@cache
def _closure(module: object) -> list[object]:
    """`module` and all that it imports. An installed module with a reason ends the search."""
    found, seen = [module], {id(module)}
    for each in found:
        if _is_local(each) or not _read(each).reason:
            new = [other for other in _read(each).imports if id(other) not in seen]
            seen.update(map(id, new))
            found += new
    return found


@cache
def _read(module: object) -> _Module:
    attributes, file = module_attributes(module), module_file(module)
    if not file and "__path__" in attributes:  # A namespace package has no code.
        return _Module(None)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(Path(file).read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return _Module("compiled or unreadable code")
    reasons, imports = list(filter(None, map(_reason_in, nodes))), {}
    for name, is_certain in _imported_names(nodes, attributes.get("__package__") or ""):
        if _is_portable(name):
            continue
        if _is_standard(name) or (is_certain and name not in sys.modules):
            reasons.insert(0, name.partition(".")[0])
        elif name in sys.modules:
            imports[name] = sys.modules[name]
    has_state = any(isinstance(node, ast.Global) for node in nodes) or _holds_state(attributes)
    return _Module(next(iter(reasons), None), list(imports.values()), has_state)


def _holds_state(variables: Mapping[str, object], depth: int = 0) -> bool:
    """Whether a module, or one of its classes, has a container or an instance of its own class."""
    home = variables.get("__module__" if depth else "__name__")
    for name, value in variables.items():
        kind = type(value)
        if name.startswith(("__", "@")) or name == "pytestmark":
            continue
        if issubclass(kind, _CONTAINERS) or kind.__module__ == home:
            return True
        is_own_class = isinstance(value, type) and value.__module__ == home and not depth
        if is_own_class and _holds_state(vars(value), 1):
            return True
    return False


def _imported_names(nodes: list[ast.AST], package: str) -> Iterator[tuple[str, bool]]:
    """Each name that may be an imported module's, and whether it certainly is."""
    names = [package]
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = "." * node.level + (node.module or "")
            names.append(resolve_name(source, package) if package else source)
            yield from ((f"{names[-1]}.{alias.name}", False) for alias in node.names)
        elif isinstance(node, ast.Constant) and type(node.value) is str:
            # `mock.patch` and `monkeypatch.setattr` import what a string names.
            module = node.value.rpartition(".")[0]
            if module and not _is_standard(module):
                yield module, False
    for name in names:
        while name:
            yield name, True
            name = name.rpartition(".")[0]


def _reason_in(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, keywords):
            codecs = [each.value for each in keywords if each.arg == "encoding"]
            if name in _TAKE_A_CODEC:
                codecs += arguments[_TAKE_A_CODEC[name] :]
                codecs += [each.value for each in keywords if each.arg is None]
            if not all(isinstance(each, ast.Constant) for each in codecs):
                return "a codec that is chosen at run time"
        case ast.Constant(str(text) | bytes(text)) if _WIDE_CODEC.search(ascii(text).strip("b'")):
            return "UTF-16 or UTF-32"
        case (
            ast.Name(word)
            | ast.Attribute(_, word)
            | ast.alias(word)
            | ast.arg(word)
            | ast.Constant(str(word))
        ) if _UNPORTABLE_NAME.fullmatch(word):
            return word
    return None


def _is_standard(name: str) -> bool:
    """A project may have a module of its own with the name of a standard one."""
    top = name.partition(".")[0]
    file = module_file(sys.modules.get(top)) or _STANDARD
    return top in sys.stdlib_module_names and file.startswith(_STANDARD)


def _is_portable(name: str) -> bool:
    top = name.partition(".")[0]
    return top in _PORTABLE and (_is_standard(top) or top not in sys.stdlib_module_names)
