"""What a source tree declares about itself, read without running any of its code."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.dependency_groups import DependencyGroupResolver
from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import InvalidName, canonicalize_name

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery import poetry
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.requirements import parse, version_of
from endian.qemu.environment.discovery.setup_arguments import literal_arguments, read_setup_cfg
from endian.text import dig, interpreting, read_toml_if_any, read_utf8, reading

_COMPILING_BACKENDS = ("mesonpy", "scikit_build_core", "maturin", "py_build_cmake", "sipbuild")
_COMPILING_TABLES = (
    "hatch.build.targets.wheel.hooks.cython",
    "hatch.build.targets.wheel.hooks.scikit-build",
    "poetry.build",
    "setuptools-rust",
    "setuptools.ext-modules",
)
_COMPILING_SETUP = re.compile(
    rb"Extension\s*\(|ext_modules|cythonize|cffi_modules|mypycify|skbuild|rust_extensions"
)


@dataclass
class ProjectMetadata:
    """A project's metadata and build settings. A folder of loose files has no name."""

    root: Path
    name: str | None = None
    version: str | None = None
    requires_python: str = ""
    requires: list[Requirement] = field(default_factory=list)
    """As in core metadata: an extra's requirements carry an `extra` marker."""
    extras: set[str] = field(default_factory=set)
    groups: dict[str, list[Requirement]] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    import_roots: list[str] = field(default_factory=list)
    """The folders, relative to `root`, that hold its packages."""
    backend: str = "setuptools.build_meta:__legacy__"
    backend_path: list[str] = field(default_factory=list)
    build_requires: list[Requirement] = field(default_factory=list)
    declares_build: bool = False
    compiled: bool = False
    hooks: list[str] = field(default_factory=list)
    """The project's files that its build runs, or that configure a build plugin."""
    lists: list[Path] = field(default_factory=list)
    """The further files that its requirements are read from, whether or not they exist."""

    def add(self, texts: Any, extra: str | None = None, marker: str = "") -> None:
        """Add requirement strings, under `extra` and a further `marker` if these are given."""
        conditions = [f"({marker})"] if marker else []
        if extra:
            self.extras.add(extra := canonicalize_name(extra))
            conditions.append(f'extra == "{extra}"')
        for requirement in map(parse, _strings(texts)):
            if conditions:
                own = f"({requirement.marker}) and " if requirement.marker else ""
                text = f"{requirement.name}; {own}{' and '.join(conditions)}"
                requirement.marker = parse(text).marker
            self.requires.append(requirement)


def read_project(root: Path) -> ProjectMetadata:
    """Read pyproject.toml, setup.cfg, setup.py and PKG-INFO, whichever `root` has."""
    declared, path = ProjectMetadata(root), root / "pyproject.toml"
    toml = read_toml_if_any(path)
    with _filling(declared, path):
        _from_pyproject(declared, toml)
        project = toml.get("project", {})
        _from_poetry(declared, dig(toml, "tool.poetry", {}), project)
        settled = bool(project) and "dependencies" not in project.get("dynamic", ())
    with _filling(declared, root):
        settled = _from_pkg_info(declared, settled)
        _from_setuptools(declared, settled)
    try:
        declared.name = canonicalize_name(declared.name, validate=True) if declared.name else None
    except InvalidName:
        message = f"{root}: the project's name {declared.name!r} is not a valid one"
        raise MalformedError(message) from None
    declared.version = str(version_of(str(declared.version))) if declared.version else None
    roots = [*(str(Path(name)) for name in declared.import_roots), "src"]
    declared.import_roots = [name for name in dict.fromkeys(roots) if (root / name).is_dir()]
    if declared.name and "." not in declared.import_roots and not _holds_packages(declared):
        declared.import_roots.append(".")
    return declared


@contextmanager
def _filling(declared: ProjectMetadata, source: Path) -> Iterator[None]:
    """Blame `source` for a value of the wrong type, before later code trips over it."""
    with interpreting(source):
        yield
        texts = [declared.name or "", declared.requires_python, declared.backend]
        texts += [*declared.backend_path, *declared.import_roots, *declared.hooks]
        texts += [text for table in declared.entry_points.values() for text in table.values()]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError


def _holds_packages(declared: ProjectMetadata) -> bool:
    """Whether an import root has Python files. `src` may hold only C sources."""
    return any(any((declared.root / name).rglob("*.py")) for name in declared.import_roots)


def _strings(value: Any) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else list(value)
    return [text for line in lines if (text := re.sub(r"(^|\s)#.*", "", line).strip())]


def _lines_of(declared: ProjectMetadata, names: Iterable[str]) -> list[str]:
    """Return the requirements in the files that a `file` directive of setuptools names."""
    paths = [declared.root / name.strip() for name in names]
    declared.lists += paths
    lines = (line for path in paths if path.is_file() for line in _strings(read_utf8(path)))
    return [line for line in lines if not line.startswith("-")]


def _setup_requirements(declared: ProjectMetadata, value: Any) -> list[str]:
    if isinstance(value, str) and value.startswith("file:"):
        return _lines_of(declared, value.removeprefix("file:").split(","))
    return _strings(value)


def _from_pyproject(declared: ProjectMetadata, toml: dict[str, Any]) -> None:
    project, tool = toml.get("project", {}), toml.get("tool", {})
    declared.name = project.get("name") or dig(tool, "poetry.name", None)
    declared.version = project.get("version") or dig(tool, "poetry.version", None)
    declared.requires_python = project.get("requires-python", "")
    declared.add(project.get("dependencies", ()))
    for extra, texts in project.get("optional-dependencies", {}).items():
        declared.add(texts, extra)
    dynamic = dig(tool, "setuptools.dynamic", {})
    listed = {None: dynamic.get("dependencies", {}), **dynamic.get("optional-dependencies", {})}
    for extra, table in listed.items():
        declared.add(_lines_of(declared, _strings(table.get("file", ()))), extra)
    declared.entry_points = {
        **project.get("entry-points", {}),
        "console_scripts": project.get("scripts", {}),
        "gui_scripts": project.get("gui-scripts", {}),
    }

    declared.groups = _dependency_groups(toml.get("dependency-groups", {}))
    for text in dig(tool, "uv.dev-dependencies", ()):
        declared.groups.setdefault("dev", []).append(parse(text))

    system = toml.get("build-system", {})
    declared.declares_build = bool(system)
    declared.backend = system.get("build-backend", declared.backend)
    declared.backend_path = system.get("backend-path", [])
    declared.build_requires = [parse(text) for text in system.get("requires", ["setuptools"])]
    declared.compiled = declared.backend.startswith(_COMPILING_BACKENDS) or any(
        dig(tool, path, None) for path in _COMPILING_TABLES
    )
    declared.hooks = list(_hatch_hooks(dig(tool, "hatch.build", {})))
    if hook := dig(tool, "pdm.build.custom-hook", dig(tool, "pdm.build.setup-script", "")):
        declared.hooks.append(hook)
    declared.hooks += [n for n in ("setup.py", "pdm_build.py") if (declared.root / n).is_file()]
    for folder in declared.backend_path:
        module = declared.backend.partition(":")[0].replace(".", "/")
        declared.hooks += [f"{folder}/{module}.py", f"{folder}/{module}/__init__.py"]
    packages = [
        *dig(tool, "hatch.build.targets.wheel.packages", ()),
        *dig(tool, "scikit-build.wheel.packages", ()),
    ]
    roots = [
        *dig(tool, "setuptools.packages.find.where", ()),
        dig(tool, "setuptools.package-dir", {}).get(""),
        dig(tool, "maturin.python-source", None),
        *(str(Path(package).parent) for package in packages),
    ]
    declared.import_roots = [root for root in roots if root is not None]


def _hatch_hooks(build: dict[str, Any]) -> Iterator[str]:
    for name, hook in (build.get("hooks", {}) | dig(build, "targets.wheel.hooks", {})).items():
        if name == "custom":
            yield hook.get("path", "hatch_build.py")
        elif name not in ("vcs", "version"):
            yield "pyproject.toml"


def _from_poetry(declared: ProjectMetadata, table: dict[str, Any], project: dict[str, Any]) -> None:
    groups = poetry.groups(table)
    main = groups.pop("main")
    python = poetry.specifier(main.get("python", "*"))
    declared.requires_python = declared.requires_python or str(python)
    if "dependencies" not in project:
        declared.add(poetry.requirements(main))
    for extra, names in table.get("extras", {}).items():
        wanted = set(map(canonicalize_name, names))
        chosen = {name: main[name] for name in main if canonicalize_name(name) in wanted}
        declared.add(poetry.requirements(chosen, optional=True), extra)
    for name, dependencies in groups.items():
        for text in poetry.requirements(dependencies):
            declared.groups.setdefault(canonicalize_name(name), []).append(parse(text))
    own = dict(declared.groups)
    for name in map(canonicalize_name, groups):
        included = sorted(poetry.included_groups(table, name))
        if requirements := [each for other in included for each in own.get(other, ())]:
            declared.groups[name] = requirements
    declared.origins = poetry.origins(table, declared.root)
    scripts = {k: v for k, v in table.get("scripts", {}).items() if isinstance(v, str)}
    for group, entries in {**table.get("plugins", {}), "console_scripts": scripts}.items():
        declared.entry_points[group] = entries | declared.entry_points.get(group, {})
    declared.import_roots += [each["from"] for each in table.get("packages", ()) if "from" in each]


def _dependency_groups(table: dict[str, Any]) -> dict[str, list[Requirement]]:
    try:
        resolver = DependencyGroupResolver(table)
        return {canonicalize_name(n): list(map(parse, resolver.resolve(n))) for n in table}
    except ExceptionGroup as errors:
        raise MalformedError(f"dependency-groups: {errors.exceptions[0]}") from None


def _from_pkg_info(declared: ProjectMetadata, settled: bool) -> bool:
    """Read what a source release's setup.py computed. Return whether requirements are known."""
    path = declared.root / "PKG-INFO"
    if not path.is_file():
        return settled
    with reading(path):
        info = parse_email(path.read_bytes())[0]
    declared.name = declared.name or info.get("name")
    declared.version = declared.version or info.get("version")
    if settled or "requires_dist" not in info:
        return settled
    declared.requires = list(map(parse, info["requires_dist"]))
    declared.extras.update(map(canonicalize_name, info.get("provides_extra", ())))
    return True


def _from_setuptools(declared: ProjectMetadata, settled: bool) -> None:
    options = read_setup_cfg(declared.root / "setup.cfg")
    script = declared.root / "setup.py"
    if script.is_file():
        with reading(script):
            source = script.read_bytes()
        options |= literal_arguments(source)
        declared.compiled |= bool(_COMPILING_SETUP.search(source))
        options.setdefault("name", re.sub(r"[^A-Za-z0-9]+", "-", f"local-{declared.root.name}-0"))
    declared.name = declared.name or options.get("name")
    declared.version = declared.version or options.get("version")
    declared.requires_python = declared.requires_python or options.get("python_requires", "")
    if package_root := options.get("package_dir", {}).get(""):
        declared.import_roots.append(package_root)
    declared.build_requires += map(parse, _strings(options.get("setup_requires", ())))
    entries = options["entry_points"] if isinstance(options["entry_points"], dict) else {}
    for group, lines in entries.items():
        pairs = (line.split("=", 1) for line in _strings(lines) if "=" in line)
        declared.entry_points.setdefault(group, {}).update((k.strip(), v.strip()) for k, v in pairs)
    if tests := _strings(options.get("tests_require", ())):
        declared.groups.setdefault("test", []).extend(map(parse, tests))
    if not settled:
        declared.add(_setup_requirements(declared, options.get("install_requires", ())))
        for key, texts in options.get("extras_require", {}).items():
            extra, _, marker = key.partition(":")
            declared.add(_setup_requirements(declared, texts), extra, marker)
