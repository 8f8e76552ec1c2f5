"""What uv's tables say: workspaces, sources and indexes."""

from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.checkout import files_above
from endian.core.errors import MalformedError
from endian.qemu.environment.survey.origins import IndexAddress, Origin, url_of
from endian.qemu.environment.survey.requirements import parse
from endian.qemu.environment.survey.target import Target
from endian.text import dig, interpreting, read_toml

# uv makes the same exception: this index answers 403 for a package that it lacks.
_FORBIDS_THE_ABSENT = "download.pytorch.org"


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
                break  # As uv does: some other project's fault is not this one's.
            self.files.append(path)
            with interpreting(path):
                if path.parent == folder or folder in _members(table, path.parent):
                    self.tables[path], self.root = table, path.parent
                if "workspace" in table:
                    break

    def origins(self, target: Target) -> dict[str, Origin]:
        found: dict[str, Origin] = {}
        for path, table in reversed(self.tables.items()):
            with interpreting(path):
                for name, given in table.get("sources", {}).items():
                    choices = given if isinstance(given, list) else [given]
                    # A source for other platforms alone still shows that the name is private.
                    for source in sorted(choices, key=lambda s: target.holds(s.get("marker")))[-1:]:
                        name = canonicalize_name(name)
                        found[name] = self._origin(name, source, path.parent)
        return found

    def requirements(self, key: str) -> list[Requirement]:
        """A list that only the workspace's root may give, such as `constraint-dependencies`."""
        path = self.root / "pyproject.toml"
        with interpreting(path):
            return list(map(parse, self.tables.get(path, {}).get(key, ())))

    def _origin(self, name: str, source: dict[str, Any], folder: Path) -> Origin:
        if source.get("workspace"):
            return Origin(folder=self._members_by_name.get(name))
        if "index" in source:
            for path, table in self.tables.items():
                for index, _ in declared_indexes(table, path.parent):
                    if index.name == source["index"]:
                        return Origin(index=index)
            raise MalformedError(f"tool.uv.sources: there is no index {source['index']!r}")
        where = source.get("path") or source.get("url")
        return Origin.of(where, folder) if where and "git" not in source else Origin()

    @cached_property
    def _members_by_name(self) -> dict[str, Path]:
        folders = [self.root, *_members(self.tables[self.root / "pyproject.toml"], self.root)]
        paths = [folder / "pyproject.toml" for folder in folders]
        self.files += paths
        return {canonicalize_name(dig(read_toml(p), "project.name", "")): p.parent for p in paths}


def _members(table: dict[str, Any], root: Path) -> list[Path]:
    excluded = [str((root / name).resolve()) for name in dig(table, "workspace.exclude", ())]
    found = [
        path.parent.resolve()
        for pattern in dig(table, "workspace.members", ())
        for path in root.glob(f"{pattern.strip('/')}/pyproject.toml")
    ]
    return [folder for folder in found if not any(fnmatch(str(folder), x) for x in excluded)]


def declared_indexes(table: dict[str, Any], folder: Path) -> Iterator[tuple[IndexAddress, Any]]:
    """Each [[index]] of uv's settings, with its own table."""
    for entry in table.get("index", ()):
        url = url_of(entry["url"], folder)
        usual = [403] if urlsplit(url).hostname == _FORBIDS_THE_ABSENT else []
        lacks_on = (404, *entry.get("ignore-error-codes", usual))
        yield (
            IndexAddress(url, entry.get("name", ""), entry.get("format") == "flat", lacks_on),
            entry,
        )
