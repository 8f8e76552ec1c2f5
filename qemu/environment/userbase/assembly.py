"""Putting packages together as a user base: the folder that `Launch.packages` names.

Unlike PYTHONPATH, a user base comes after the standard library, has its .pth files read, and
survives a test that starts Python with a PYTHONPATH of its own.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from endian.progress import if_slow
from endian.qemu.cache import digest, publish_sealed
from endian.qemu.environment.discovery.installed import Installed, installed_in
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.guest import missed_imports
from endian.qemu.environment.userbase.bytecode import share_bytecode
from endian.qemu.environment.userbase.overlay import Overlay
from endian.qemu.environment.userbase.store import PYTHON_SHEBANG
from endian.qemu.images import Image
from endian.qemu.links import link_tree
from endian.settings import Settings

_LAYOUT = 2  # Raise this when the same parts would give a different folder.
_FINDER = Path(__file__).parent.parent / "guest/finder.py"
_LAUNCHER = """\
#!python
import sys
from {} import {}
if __name__ == "__main__":
    sys.exit({}())
"""


@dataclass
class UserBaseParts:
    """All that goes into a user base."""

    packages: list[str] = field(default_factory=list)
    """Folders of the store."""
    unused: list[str] = field(default_factory=list)
    """More folders of the store, whose packages are seldom imported and so get no bytecode."""
    overlays: list[Overlay] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    """Further files for site-packages, by their paths."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Further programs, as symlinks."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """Further programs, with their text."""


def assemble(contents: UserBaseParts, parent: Path, image: Image, settings: Settings) -> Path:
    """Return the user base with `contents`, making it under `parent` if it does not exist."""
    finder = _FINDER.read_text()
    base = parent / digest(asdict(contents), image.python_version, finder, _LAYOUT)

    def fill(folder: Path) -> None:
        site = site_packages(folder, image)
        site.mkdir(parents=True)
        (folder / "bin").mkdir()
        for package in [*contents.packages, *contents.unused]:
            _add_package(Path(package), folder, site)
        for overlay in contents.overlays:
            if overlay.installed:
                _add_package(Path(overlay.installed), folder, site, overlay.live)
        for name, text in {**contents.texts, **_start_up(contents.overlays, finder)}.items():
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).unlink(missing_ok=True)  # It may be a hard link into the store.
            (site / name).write_text(text, encoding="utf-8", errors="surrogateescape")
        _write_programs(contents, site, folder / "bin")

    publish_sealed(base, fill)
    with if_slow("compiling the packages' bytecode"):
        share_bytecode(contents.packages, site_packages(base, image), image, settings)
    return base


def site_packages(base: Path, image: Image) -> Path:
    return base / "lib" / f"python{image.python_version}" / "site-packages"


def _start_up(overlays: Sequence[Overlay], finder: str) -> dict[str, str]:
    lines = [path for overlay in overlays for path in overlay.paths]
    modules = {name: path for overlay in overlays for name, path in overlay.modules.items()}
    also = {name: path for overlay in overlays for name, path in overlay.also.items()}
    texts = {}
    if modules:
        texts["_endian_finder.py"] = f"{finder}\n\ninstall({modules!a}, {also!a})\n"
        lines.append("import _endian_finder")
    if lines:
        texts["_endian_project.pth"] = "\n".join(lines) + "\n"
    return texts


def _add_package(package: Path, base: Path, site: Path, skip: Sequence[str] = ()) -> None:
    others = [path for path in package.glob("*.data") if path.is_dir()]
    link_tree(package, site, skip=frozenset([*skip, *(path.name for path in others)]))
    for folder in others:
        for script in filter(Path.is_file, folder.glob("scripts/*")):
            _write_program(base / "bin" / script.name, script.read_bytes())
        if (folder / "data").is_dir():
            link_tree(folder / "data", base)


def _write_programs(contents: UserBaseParts, site: Path, folder: Path) -> None:
    for package in installed_in([site]).values():
        for entry in package.distribution.entry_points:
            script = entry.group in ("console_scripts", "gui_scripts")
            valid = re.fullmatch(r"\w[\w.+-]*", entry.name) and entry.pattern.match(entry.value)
            if script and valid and entry.attr:
                text = _LAUNCHER.format(entry.module, entry.attr.partition(".")[0], entry.attr)
                _write_program(folder / entry.name, text.encode())
    for name, text in contents.scripts.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o755)
    for alias, program in contents.aliases.items():
        (folder / alias).unlink(missing_ok=True)
        (folder / alias).symlink_to(program)


def _write_program(path: Path, content: bytes) -> None:
    """Write a script, replacing any Python in its first line with the guest's."""
    path.unlink(missing_ok=True)
    path.write_bytes(PYTHON_SHEBANG.sub(b"#!/usr/bin/env python3", content))
    path.chmod(0o755)


def missed_import_files(packages: Sequence[Installed], folder: Path) -> dict[str, str]:
    """Return the files that make the guest mark in `folder` which of `packages` it looks for."""
    modules: dict[str, list[str]] = {}
    groups: dict[str, list[str]] = {}
    for package in packages:
        # An import of `space.part` stops at `space` if the guest lacks that namespace altogether.
        for module in sorted(package.modules | {m.partition(".")[0] for m in package.modules}):
            modules.setdefault(module, []).append(package.name)
        for group in sorted(package.entry_point_groups - {"console_scripts", "gui_scripts"}):
            groups.setdefault(group, []).append(package.name)
    if not modules:
        return {}
    code = Path(missed_imports.__file__).read_text()
    return {
        "_endian_missed.py": f"{code}\n\ninstall({str(folder)!a}, {modules!a}, {groups!a})\n",
        "_endian_missed.pth": "import _endian_missed\n",
    }


def metadata_files(project: ProjectMetadata, developed: Installed | None) -> dict[str, str]:
    """Return a .dist-info for a project that is not installed, so that its entry points are found.

    After `setup.py develop`, `developed` has the entry points that the script computed.
    """
    version = project.version or "0"
    folder = f"{(project.name or '').replace('-', '_')}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {project.name}", f"Version: {version}"]
    fields += [f"Provides-Extra: {extra}" for extra in sorted(project.extras)]
    fields += [f"Requires-Dist: {requirement}" for requirement in project.requires]
    entries = []
    for group, table in project.entry_points.items():
        entries += [f"[{group}]", *(f"{name} = {value}" for name, value in table.items())]
    computed = developed.distribution.read_text("entry_points.txt") if developed else None
    return {
        f"{folder}/METADATA": "\n".join(fields) + "\n",
        f"{folder}/entry_points.txt": computed or "\n".join(entries) + "\n",
    }
