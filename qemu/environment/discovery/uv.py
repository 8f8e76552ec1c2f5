"""Reads uv's workspaces, sources and indexes, which `uv pip` does not apply to a single name."""

from collections.abc import Container, Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.checkout import files_above
from endian.core.errors import MalformedError
from endian.qemu.environment.discovery.origins import IndexAddress, Origin, url_of
from endian.qemu.environment.discovery.requirements import parse
from endian.qemu.environment.discovery.target import Target
from endian.text import dig, interpreting, read_toml, read_toml_if_any


class UvWorkspace:
    """The project in `folder`, and the uv workspace that it is part of, if any."""

    def __init__(self, folder: Path) -> None:
        self.root = folder
        self.tables: dict[Path, Any] = {}
        """The [tool.uv] of the project and then of the workspace's root, by their files."""
        self.files = [folder / "pyproject.toml"]
        """Every file that was read."""
        for path in files_above(folder, "pyproject.toml"):
            try:
                table = dig(read_toml(path), "tool.uv", {})
            except MalformedError:
                if path.parent == folder:
                    raise
                break  # uv, too, ignores a broken file above the project.
            self.files.append(path)
            with interpreting(path):
                if path.parent == folder or folder in _members(table, path.parent):
                    self.tables[path], self.root = table, path.parent
                if "workspace" in table:
                    break

    def origins(
        self,
        target: Target,
        lists: Container[str],
        installed: Container[str],
        plain: Container[str],
    ) -> dict[str, Origin]:
        """Return the origin of each package that has a source.

        A source may apply only under an extra or a group. `lists` are those that are in use,
        `installed` are the host's packages, and `plain` are those that need no extra.
        """
        found: dict[str, Origin] = {}
        for path, table in reversed(self.tables.items()):
            with interpreting(path):
                for key, given in table.get("sources", {}).items():
                    name = canonicalize_name(key)
                    sources = given if type(given) is list else [given]
                    # A source for other platforms alone still shows that the name is private.
                    sources = [s for s in sources if target.holds(s.get("marker"))] or sources
                    choices: dict[str, Origin] = {}
                    for source in sources:
                        condition = canonicalize_name(source.get("extra", source.get("group", "")))
                        choices[condition] = self._origin(name, source, path.parent)
                    if name in plain:
                        choices.setdefault("", Origin(index=IndexAddress("")))
                    indexes = [origin.index for origin in choices.values() if origin.index]
                    if name in installed and len(indexes) > 1:
                        found[name] = Origin(one_of=tuple(indexes))
                    elif choices:
                        found[name] = choices[min(choices, key=lambda c: (c not in lists, bool(c)))]
        return found

    def requirements(self, key: str) -> list[Requirement]:
        """Return a list from the workspace's root, such as `constraint-dependencies`."""
        path = self.root / "pyproject.toml"
        with interpreting(path):
            return list(map(parse, self.tables.get(path, {}).get(key, ())))

    def _origin(self, name: str, source: dict[str, Any], folder: Path) -> Origin:
        if where := source.get("workspace"):
            # A path names another workspace, of which the package is a member.
            other = self if where is True else UvWorkspace((folder / where).resolve())
            member = other._members_by_name.get(name)
            if other is not self:
                self.files += other.files
            return Origin(folder=member)
        if "index" in source:
            for path, table in self.tables.items():
                for index in declared_indexes(table, path.parent):
                    if index.name == source["index"]:
                        return Origin(index=index)
            raise MalformedError(f"tool.uv.sources: there is no index {source['index']!r}")
        where = source.get("path") or source.get("url")
        return Origin.of(where, folder) if where and "git" not in source else Origin()

    @cached_property
    def _members_by_name(self) -> dict[str, Path]:
        table = self.tables.get(self.root / "pyproject.toml", {})
        folders = [self.root, *_members(table, self.root)]
        paths = [folder / "pyproject.toml" for folder in folders]
        self.files += paths
        return {
            canonicalize_name(dig(read_toml_if_any(p), "project.name", "")): p.parent for p in paths
        }


def _members(table: dict[str, Any], root: Path) -> list[Path]:
    excluded = [str((root / name).resolve()) for name in dig(table, "workspace.exclude", ())]
    found = [
        path.parent.resolve()
        for pattern in dig(table, "workspace.members", ())
        for path in root.glob(f"{pattern.strip('/')}/pyproject.toml")
    ]
    return [folder for folder in found if not any(fnmatch(str(folder), x) for x in excluded)]


def declared_indexes(table: dict[str, Any], folder: Path) -> Iterator[IndexAddress]:
    """Yield each [[index]] of uv's settings."""
    for entry in table.get("index", ()):
        flat = entry.get("format") == "flat"
        yield IndexAddress(url_of(entry["url"], folder), entry.get("name", ""), flat)
