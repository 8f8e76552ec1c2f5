"""Lock files: the versions and origins of packages that the host lacks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.pylock import Pylock, PylockValidationError
from packaging.utils import canonicalize_name

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery.origins import IndexAddress, Origin, url_of
from endian.qemu.environment.discovery.target import Target
from endian.text import interpreting, read_toml


@dataclass(frozen=True)
class Locked:
    name: str
    version: str
    origin: Origin | None
    """If this is None, the index settings decide."""
    applies: bool
    """A lock may hold a version for each Python or platform."""


def lock_files(folder: Path) -> list[Path]:
    """Return the paths of lock files, the most trusted first, whether or not they exist."""
    names = ("uv.lock", "poetry.lock", "pylock.toml")
    return [*(folder / name for name in names), *sorted(folder.glob("pylock.*.toml"))]


def read_locks(paths: list[Path], target: Target) -> dict[str, Locked]:
    found: dict[str, Locked] = {}
    for path in filter(Path.is_file, paths):
        read = {"uv.lock": _uv, "poetry.lock": _poetry}.get(path.name, _pylock)
        document = read_toml(path)
        with interpreting(path):
            for package in sorted(read(document, path.parent, target), key=lambda p: not p.applies):
                found.setdefault(canonicalize_name(package.name), package)
    return found


def _uv(document: dict[str, Any], folder: Path, target: Target) -> Iterator[Locked]:
    for package in document.get("package", ()):
        source, origin = package["source"], Origin()
        if "registry" in source:
            # A registry that is a path is a folder of files, unless it has a folder per package.
            url = url_of(source["registry"], folder)
            page = folder / source["registry"] / package["name"]
            flat = url.startswith("file:") and not page.is_dir()
            origin = Origin(index=IndexAddress(url, flat=flat))
        for key in source.keys() & {"editable", "directory", "virtual", "path", "url"}:
            origin = Origin.of(source[key], folder)
        applies = any(map(target.holds, package.get("resolution-markers", [None])))
        yield Locked(package["name"], package.get("version", ""), origin, applies)


def _poetry(document: dict[str, Any], folder: Path, target: Target) -> Iterator[Locked]:
    for package in document.get("package", ()):
        source, origin = package.get("source"), None
        if source and source["type"] == "legacy":
            origin = Origin(index=IndexAddress(source["url"], source.get("reference", "")))
        elif source:
            origin = Origin() if source["type"] == "git" else Origin.of(source["url"], folder)
        markers = package.get("markers")
        applies = any(map(target.holds, markers.values() if type(markers) is dict else [markers]))
        yield Locked(package["name"], package["version"], origin, applies)


def _pylock(document: dict[str, Any], folder: Path, target: Target) -> Iterator[Locked]:
    try:
        packages = Pylock.from_dict(document).packages
    except PylockValidationError as error:
        raise MalformedError(f"not a valid lock: {error}") from None
    for package in packages:
        if package.index:
            origin = Origin(index=IndexAddress(package.index))
        elif where := package.directory:
            origin = Origin.of(where.path, folder, where.subdirectory or "")
        else:
            urls = []
            for file in filter(None, [package.archive, package.sdist, *(package.wheels or ())]):
                sha256 = file.hashes.get("sha256")
                url = url_of(file.path or file.url or "", folder)
                urls.append(f"{url}#sha256={sha256}" if sha256 else url)
            origin = Origin(files=tuple(urls))
        applies = target.holds(str(package.marker or ""))
        yield Locked(package.name, str(package.version or ""), origin, applies)
