"""How a local project reaches the guest: its checkout, with what a build adds laid over it.

Python files are imported from the checkout, as in an editable install, so that an edit needs no
build and tracebacks and coverage name the user's files.
"""

import filecmp
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.tree import is_extension, is_machine_code, module_name

# A build leaves these beside a module; nothing looks for them when the tests run.
_BY_PRODUCTS = (".c", ".cpp", ".h", ".html", ".pyi", ".pxd", ".pyx", ".typed")


@dataclass
class Overlay:
    """One local project in the guest."""

    paths: list[str] = field(default_factory=list)
    """Folders for `sys.path`."""
    modules: dict[str, str] = field(default_factory=dict)
    """Modules that come from elsewhere than the checkout, with their files."""
    also: dict[str, str] = field(default_factory=dict)
    """For a package that comes from the build, its folder in the checkout."""
    installed: str | None = None
    """A folder to merge into site-packages."""
    live: list[str] = field(default_factory=list)
    """The entries of that folder to leave out, since the checkout supplies them."""


def lay_over(
    project: ProjectMetadata, built: Path, final: Path
) -> tuple[Overlay, list[tuple[str, str]]]:
    """Join a checkout and its installed form, which is in `built` and will move to `final`.

    This also returns the checkout's files that are used in place, each with its installed path.
    """
    overlay, in_place = Overlay(installed=str(final)), []
    for top in sorted(built.iterdir()):
        files = sorted(path for path in [top, *top.rglob("*")] if path.is_file())
        modules = {name: path for path in _modules(files) if (name := _name(path, built))}
        if not modules:
            continue
        moved = {name: str(final / path.relative_to(built)) for name, path in modules.items()}
        home = _root_of(project, top)
        root = home or project.root
        made = {path for path in files if not _same(path, root / path.relative_to(built))}
        data = [p for p in made.difference(modules.values()) if p.suffix not in _BY_PRODUCTS]
        data = [path for path in data if path.suffix != ".py" or _name(path, built) not in modules]
        # A library or a generated file is found by its place beside the package's code.
        if home and not data and not any(path.stem == "__init__" for path in made):
            if str(root) not in overlay.paths:
                overlay.paths.append(str(root))
            overlay.live.append(top.name)
            overlay.modules |= {name: moved[name] for name, path in modules.items() if path in made}
            inside = [path.relative_to(built) for path in files if path not in made]
            in_place += [(str((root / p).relative_to(project.root)), str(p)) for p in inside]
        elif (name := top.name.partition(".")[0]) in modules:
            overlay.modules[name] = moved[name]
            if home and top.is_dir():
                overlay.also[name] = str(root / top.name)
    return overlay, in_place


def behind_checkout(project: ProjectMetadata, installed: Path) -> Overlay:
    """Join a pure project's checkout and the modules that only its installed copy has."""
    overlay = Overlay(installed=str(installed))
    for top in sorted(installed.iterdir()):
        root = _root_of(project, top)
        if root is not None:
            if str(root) not in overlay.paths:
                overlay.paths.append(str(root))
            overlay.live.append(top.name)
            for path in top.rglob("*.py"):
                name = _name(path, installed)
                if name and not (root / path.relative_to(installed)).exists():
                    overlay.modules[name] = str(path)
    return overlay


def _root_of(project: ProjectMetadata, top: Path) -> Path | None:
    """Return the folder of the checkout that holds an installed package or module."""
    roots = (project.root / name for name in [*project.import_roots, "."])
    return next((root for root in roots if _holds(root, top)), None)


def _holds(folder: Path, top: Path) -> bool:
    own = folder / top.name
    return own.is_dir() if top.is_dir() else own.suffix == ".py" and own.is_file()


def _same(one: Path, other: Path) -> bool:
    return not is_machine_code(one) and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _modules(files: Iterable[Path]) -> list[Path]:
    """Return the modules with the compiled ones last, as they win over those in Python."""
    found = [p for p in files if p.suffix == ".py" or (p.suffix == ".so" and is_extension(p))]
    return sorted(found, key=lambda path: path.suffix)


def _name(path: Path, site: Path) -> str | None:
    return module_name(path.relative_to(site).as_posix())
