"""The modules that a project imports, for what its metadata does not say."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from endian.qemu.cache import digest
from endian.qemu.environment.survey.loads import loaded_libraries, started_programs
from endian.qemu.environment.survey.tree import is_test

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
# Not run by the tests, unless they import it.
_ASIDE = frozenset(
    "asv_bench bench benchmark benchmarks ci doc docs example examples noxfile scripts setup "  # noqa: SIM905
    "tasks third_party tools".split()
)


def imported_modules(root: Path, files: Sequence[str], import_roots: Sequence[str]) -> set[str]:
    """Dotted names imported by the tests and the project's code, less the project's own."""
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
    due = {unit for unit, paths in units.items() if unit not in _ASIDE or any(map(is_test, paths))}
    while due:
        for path in units.pop(due.pop()):
            for module in _imports(root / path):
                if path.endswith(".pyx") and module.startswith("cython"):
                    continue
                modules.add(module)
                due |= {module.partition(".")[0]} & units.keys()
    return {module for module in modules if module.partition(".")[0] not in own}


def needed_to_collect(root: Path, files: Sequence[str]) -> set[str]:
    """The top-level modules that test files import unconditionally."""
    tests = (path for path in files if path.endswith(".py") and is_test(path))
    return {name.decode() for path in tests for name in _OUTERMOST.findall(_read(root / path))}


def import_digest(path: Path) -> str:
    """Changes only if an edit of the file changes what it imports, loads or starts."""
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
