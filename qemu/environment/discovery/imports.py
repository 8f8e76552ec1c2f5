"""Scans Python source for the modules that it imports, and the libraries and programs it uses."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from endian.qemu.cache import digest
from endian.qemu.elf import LIBRARY
from endian.qemu.environment.discovery.tree import is_test

# A pattern, not a parser: it reads any Python version's syntax, doctests and code in strings.
_IMPORT = re.compile(
    rb"""(?:^|[;:"']|>>>)[ \t]*(?:
        import[ \t]+(?P<plain>[\w. \t,]+)
        | from[ \t]+(?P<package>\w[\w.]*)[ \t]+import[ \t(]+(?P<first>\w*)
    ) | (?:(?:importorskip|import_module|find_spec|__import__|entry_points)\( | ["']-m["'],)
        \s*(?:group=)?["'](?P<named>\w[\w.]*)""",
    re.MULTILINE | re.VERBOSE,
)
_PLUGINS = re.compile(rb"^pytest_plugins *= *([(\[][^)\]]*|.*)", re.MULTILINE)
_OUTERMOST = re.compile(rb"^(?:import|from)[ \t]+(\w+)", re.MULTILINE)
_LOADERS = (b"find_library", b"CDLL", b"LoadLibrary", b"dlopen")
_SHORT_NAME = re.compile(rb"""(?:find_library|dlopen)\(\s*["'](?:lib)?([\w+-]+(?:\.\d+)*)["']""")
_FILE_NAME = re.compile(rb"""["'](%s)["']""" % LIBRARY.pattern.encode())
_STARTED = re.compile(
    rb"""(?:subprocess\.\w+|check_call|check_output|Popen|os\.system|which)"""
    rb"""\(\s*[\[(]?\s*f?["']([a-z][\w+.-]*)["' ]"""
)
# The tests do not run the code in these top-level folders and modules, unless they import it.
_NOT_RUN_BY_TESTS = frozenset(
    "asv_bench bench benchmark benchmarks ci doc docs example examples noxfile scripts setup "  # noqa: SIM905
    "tasks third_party tools".split()
)


def imported_modules(root: Path, files: Sequence[str], import_roots: Sequence[str]) -> set[str]:
    """Return the other projects' modules that the tests and the project's code import."""
    units: dict[str, list[str]] = {}
    own = set()
    for path in files:
        if path.endswith((".py", ".pyx")):
            inside = next((f"{r}/" for r in import_roots if path.startswith(f"{r}/")), "")
            top, _, rest = path.removeprefix(inside).partition("/")
            unit = top if rest else top.rpartition(".")[0]
            units.setdefault(unit, []).append(path)
            if rest in ("", "__init__.py"):
                own.add(unit)

    modules: set[str] = set()
    due = {
        unit
        for unit, paths in units.items()
        if unit not in _NOT_RUN_BY_TESTS or any(map(is_test, paths))
    }
    while due:
        for path in units.pop(due.pop()):
            for module in _imports(root / path):
                if path.endswith(".pyx") and module.startswith("cython"):
                    continue
                modules.add(module)
                due |= {module.partition(".")[0]} & units.keys()
    return {module for module in modules if module.partition(".")[0] not in own}


def needed_to_collect(root: Path, files: Sequence[str]) -> set[str]:
    """Return the top-level modules that test files import unconditionally."""
    tests = (path for path in files if path.endswith(".py") and is_test(path))
    return {name.decode() for path in tests for name in _OUTERMOST.findall(_read(root / path))}


def loaded_libraries(source: bytes) -> set[str]:
    """Return the files that ctypes or cffi may load. A name that ends in `.so.` is any version."""
    if not any(loader in source for loader in _LOADERS):
        return set()
    names = {f"lib{name.decode()}.so." for name in _SHORT_NAME.findall(source)}
    # A name is often put in a variable first, so any library's name in such a file counts.
    return names | {name.decode() for name in _FILE_NAME.findall(source)}


def started_programs(source: bytes) -> set[str]:
    if not any(word in source for word in (b"subprocess", b"os.system", b"which")):
        return set()
    return {name.decode() for name in _STARTED.findall(source)}


def import_digest(path: Path) -> str:
    """Return a digest of what the file imports, loads and starts."""
    source = _read(path)
    system = loaded_libraries(source) | started_programs(source)
    return digest(*map(sorted, (set(_imports(path)), set(_OUTERMOST.findall(source)), system)))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    except OSError:
        return b""


def _imports(path: Path) -> Iterator[str]:
    source = _read(path)
    for listed in _PLUGINS.findall(source):
        yield from re.findall(r"[\w.]+", listed.decode(errors="replace"))
    for match in _IMPORT.finditer(source):
        if match["plain"]:
            for part in match["plain"].decode().split(","):
                yield from part.split()[:1]
        elif match["package"]:
            yield f"{match['package'].decode()}.{match['first'].decode()}"
        else:
            yield match["named"].decode()
