"""The modules that a project imports, for what its metadata does not say."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from endian.qemu.project.tree import is_test

# A pattern, not a parser: it reads any Python version's syntax, doctests and code in strings.
_IMPORT = re.compile(
    rb"""(?:^|\xef\xbb\xbf|;|:|>>>)[ \t]*(?:
        import[ \t]+(?P<plain>[\w. \t,]+)
        | from[ \t]+(?P<package>\w[\w.]*)[ \t]+import[ \t(]+(?P<first>\w*)
    ) | (?:importorskip|import_module|find_spec|__import__)\(\s*["'](?P<named>\w[\w.]*)""",
    re.MULTILINE | re.VERBOSE,
)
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
                modules.add(module)
                due |= {module.partition(".")[0]} & units.keys()
    return {module for module in modules if module.partition(".")[0] not in own}


def _imports(path: Path) -> Iterator[str]:
    try:
        source = path.read_bytes().replace(b"\r", b"\n")
    except OSError:
        return
    for match in _IMPORT.finditer(source):
        if match["plain"]:
            for part in match["plain"].decode().split(","):
                yield from part.split()[:1]
        elif match["package"]:
            yield f"{match['package'].decode()}.{match['first'].decode()}"
        else:
            yield match["named"].decode()
