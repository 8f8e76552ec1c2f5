"""What a source tree declares about itself, read without running any of its code."""

import email
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.core.errors import MalformedError, located
from endian.qemu.project.survey.requirements import parse, version_of
from endian.qemu.project.survey.setup_arguments import literal_arguments, read_setup_cfg
from endian.qemu.text import read_text, read_toml

_COMPILING_BACKENDS = ("mesonpy", "scikit_build_core", "maturin", "py_build_cmake", "sipbuild")
_COMPILING_TABLES = (
    "hatch.build.targets.wheel.hooks.cython",
    "hatch.build.targets.wheel.hooks.scikit-build",
    "poetry.build",
    "setuptools-rust",
    "setuptools.ext-modules",
)
_COMPILING_SETUP = re.compile(
    r"Extension\s*\(|ext_modules|cythonize|cffi_modules|mypycify|skbuild|rust_extensions"
)


@dataclass
class Declared:
    """A project's own account of itself. A folder of loose files has no name."""

    root: Path
    name: str | None = None
    version: str | None = None
    requires: list[Requirement] = field(default_factory=list)
    """As in core metadata: an extra's requirements carry an `extra` marker."""
    extras: set[str] = field(default_factory=set)
    groups: dict[str, list[Requirement]] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    import_roots: list[str] = field(default_factory=list)
    """The folders, relative to `root`, that hold its packages."""
    backend: str = "setuptools.build_meta:__legacy__"
    backend_path: list[str] = field(default_factory=list)
    build_requires: list[Requirement] = field(default_factory=list)
    declares_build: bool = False
    compiled: bool = False

    def add(self, texts: Any, extra: str | None = None) -> None:
        """Add requirement strings, under `extra` if there is one."""
        extra = extra and canonicalize_name(extra)
        self.extras |= {extra} if extra else set()
        for requirement in map(parse, _strings(texts)):
            if extra:
                also = f"({requirement.marker}) and " if requirement.marker else ""
                requirement.marker = Marker(f'{also}extra == "{extra}"')
            self.requires.append(requirement)


def read_project(root: Path) -> Declared:
    """Read pyproject.toml, setup.cfg, setup.py and PKG-INFO, whichever `root` has."""
    declared, path = Declared(root), root / "pyproject.toml"
    toml = read_toml(path) if path.is_file() else {}
    with _filling(declared, path):
        _from_pyproject(declared, toml)
        project = toml.get("project", {})
        settled = bool(project) and "dependencies" not in project.get("dynamic", ())
    with _filling(declared, root):
        settled = _from_pkg_info(declared, settled)
        _from_setuptools(declared, settled)
    if declared.name and not re.fullmatch(
        r"[a-z0-9]([\w.-]*[a-z0-9])?", declared.name, re.A | re.I
    ):
        raise MalformedError(f"{root}: the project's name {declared.name!r} is not a valid one")
    declared.name = canonicalize_name(declared.name) if declared.name else None
    declared.version = str(version_of(str(declared.version))) if declared.version else None
    roots = [*declared.import_roots, "src"]
    declared.import_roots = [name for name in dict.fromkeys(roots) if (root / name).is_dir()]
    if declared.name and "." not in declared.import_roots and not _holds_packages(declared):
        declared.import_roots.append(".")
    return declared


@contextmanager
def _filling(declared: Declared, source: Path) -> Iterator[None]:
    """Blame `source` for a value of the wrong type, before later code trips over it."""
    with located(str(source)):
        try:
            yield
            texts = [declared.name or "", declared.backend, *declared.backend_path]
            texts += declared.import_roots
            texts += [text for table in declared.entry_points.values() for text in table.values()]
            if not all(isinstance(text, str) for text in texts):
                raise TypeError
        except (AttributeError, TypeError):
            raise MalformedError("a table or list has the wrong type of value") from None


def _holds_packages(declared: Declared) -> bool:
    """False where `src` holds only C sources, beside a flat layout."""
    return any(any((declared.root / name).rglob("*.py")) for name in declared.import_roots)


def _strings(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else list(value)
    return [text for line in lines if (text := re.sub(r"(^|\s)#.*", "", line).strip())]


def _dig(table: Any, path: str, default: Any) -> Any:
    for key in path.split("."):
        if not isinstance(table, dict) or key not in table:
            return default
        table = table[key]
    return table


def _from_pyproject(declared: Declared, toml: dict[str, Any]) -> None:
    project, tool = toml.get("project", {}), toml.get("tool", {})
    declared.name = project.get("name") or _dig(tool, "poetry.name", None)
    declared.name = declared.name and canonicalize_name(declared.name)
    declared.version = project.get("version") or _dig(tool, "poetry.version", None)
    declared.add(project.get("dependencies", ()))
    for extra, texts in project.get("optional-dependencies", {}).items():
        declared.add(texts, extra)
    for name in _strings(_dig(tool, "setuptools.dynamic.dependencies.file", ())):
        if (declared.root / name).is_file():
            lines = _strings(read_text(declared.root / name))
            declared.add(line for line in lines if not line.startswith("-"))
    declared.entry_points = {
        **project.get("entry-points", {}),
        "console_scripts": project.get("scripts", {}),
    }

    groups = {canonicalize_name(k): v for k, v in toml.get("dependency-groups", {}).items()}
    declared.groups = {name: list(_group(groups, name, ())) for name in groups}
    # Poetry has its own version syntax: its names are enough, at the host's versions.
    poetry = {
        "main": _dig(tool, "poetry.dependencies", {}),
        "dev": _dig(tool, "poetry.dev-dependencies", {}),
        **{k: v.get("dependencies", {}) for k, v in _dig(tool, "poetry.group", {}).items()},
    }
    for group, names in poetry.items():
        for name in names.keys() - {"python"}:
            declared.groups.setdefault(group, []).append(parse(name))

    system = toml.get("build-system", {})
    declared.declares_build = bool(system)
    declared.backend = system.get("build-backend", declared.backend)
    declared.backend_path = system.get("backend-path", [])
    declared.build_requires = [parse(text) for text in system.get("requires", ["setuptools"])]
    declared.compiled = declared.backend.startswith(_COMPILING_BACKENDS) or any(
        _dig(tool, path, None) for path in _COMPILING_TABLES
    )
    packages = [
        *_dig(tool, "hatch.build.targets.wheel.packages", ()),
        *_dig(tool, "scikit-build.wheel.packages", ()),
    ]
    declared.import_roots = [
        *_dig(tool, "setuptools.packages.find.where", ()),
        *filter(None, [_dig(tool, "setuptools.package-dir", {}).get("")]),
        *(str(Path(package).parent) for package in packages),
    ]


def _group(groups: dict[Any, Any], name: str, inside: tuple[str, ...]) -> Iterator[Requirement]:
    if name in inside or name not in groups:
        problem = "includes itself" if name in inside else "is included but not defined"
        raise MalformedError(f"the dependency group {name!r} {problem}")
    for item in groups[name]:
        if isinstance(item, dict):
            included = canonicalize_name(item.get("include-group", ""))
            yield from _group(groups, included, (*inside, name))
        else:
            yield parse(item)


def _from_pkg_info(declared: Declared, settled: bool) -> bool:
    """A source release states what its setup.py would compute."""
    path = declared.root / "PKG-INFO"
    if not path.is_file():
        return settled
    info = email.message_from_string(read_text(path))
    declared.name = declared.name or info["Name"]
    declared.version = declared.version or info["Version"]
    if settled or "Requires-Dist" not in info:
        return settled
    declared.requires = [parse(text) for text in info.get_all("Requires-Dist", ())]
    declared.extras |= {canonicalize_name(name) for name in info.get_all("Provides-Extra", ())}
    return True


def _from_setuptools(declared: Declared, settled: bool) -> None:
    options = read_setup_cfg(declared.root / "setup.cfg")
    script = declared.root / "setup.py"
    if script.is_file():
        source = read_text(script)
        options |= literal_arguments(source)
        declared.compiled |= bool(_COMPILING_SETUP.search(source))
        options.setdefault("name", re.sub(r"[^A-Za-z0-9]+", "-", f"local-{declared.root.name}-0"))
    declared.name = declared.name or options.get("name")
    declared.version = declared.version or options.get("version")
    declared.import_roots += filter(None, [options.get("package_dir", {}).get("")])
    declared.build_requires += map(parse, _strings(options.get("setup_requires", ())))
    if tests := _strings(options.get("tests_require", ())):
        declared.groups.setdefault("test", []).extend(map(parse, tests))
    if not settled:
        declared.add(options.get("install_requires", ()))
        for key, texts in options.get("extras_require", {}).items():
            extra, _, marker = key.partition(":")
            declared.add([f"{t}; {marker}" if marker else t for t in _strings(texts)], extra)
