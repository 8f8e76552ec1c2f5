"""Installed distributions, as their metadata describes them."""

import csv
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.requirements import parse, version_of
from endian.qemu.environment.discovery.tree import TAGGED, extension_modules, is_machine_code
from endian.text import dig

_LIBRARY = re.compile(r"\.so(\.\d+)*$")


class Installed:
    """One installed distribution, known by its `.dist-info` or `.egg-info`."""

    def __init__(self, info: Path) -> None:
        self.info = info
        self.site = info.parent
        self.name: str = canonicalize_name(info.stem.partition("-")[0])
        self.distribution = PathDistribution(info)

    @cached_property
    def version(self) -> Version:
        return version_of(self.distribution.metadata["Version"])

    @cached_property
    def requires_python(self) -> str:
        return str((self.distribution.metadata.get_all("Requires-Python") or [""])[0])

    @cached_property
    def requires(self) -> list[Requirement]:
        return requirements_of(self.distribution)

    @cached_property
    def _recorded(self) -> list[str]:
        """All the distribution's files, relative to site-packages. Scripts and data lie outside."""
        if record := self.distribution.read_text("RECORD"):
            return [row[0] for row in csv.reader(record.splitlines()) if row]
        if listed := self.distribution.read_text("installed-files.txt"):
            return [os.path.normpath(f"{self.info.name}/{line}") for line in listed.splitlines()]
        # Debian removes both from its packages.
        tops = (self.distribution.read_text("top_level.txt") or "").split()
        paths = []
        for top in [*(tops or [self.name.replace("-", "_")]), self.info.name]:
            for path in [*self.site.glob(f"{top}.*"), self.site / top]:
                found = path.rglob("*") if path.is_dir() else [path]
                paths += [str(f.relative_to(self.site)) for f in found if f.is_file()]
        return paths

    @cached_property
    def files(self) -> list[str]:
        """The distribution's files inside site-packages, as relative paths."""
        inside = (path for path in self._recorded if not path.startswith(("..", "/")))
        return [path for path in inside if "__pycache__/" not in path]

    @cached_property
    def prefix_files(self) -> dict[str, str]:
        """The scripts and data files, by their paths under the prefix, as in `bin/tool`."""
        outside = (p for p in self._recorded if p.startswith("../") and "__pycache__/" not in p)
        return {re.sub(r"^(\.\./)+", "", path): path for path in outside}

    @cached_property
    def extensions(self) -> set[str]:
        """The dotted names of its compiled modules."""
        return extension_modules(self.site, self.files)

    @cached_property
    def modules(self) -> set[str]:
        """The top-level modules. A module in a namespace package has two parts, as in `a.b`."""
        code = [path for path in self.files if path.endswith((".py", ".so"))]
        packages = {path.partition("/")[0] for path in code if path.endswith("/__init__.py")}
        regular = {top for top in packages if f"{top}/__init__.py" in code}
        found = set()
        for path in code:
            parts = [part.partition(".")[0] for part in path.split("/")[:2]]
            found.add(parts[0] if parts[0] in regular else ".".join(parts))
        if self.editable:
            found |= set((self.distribution.read_text("top_level.txt") or "").split())
            found.add(self.name.replace("-", "_"))
        return found

    @cached_property
    def tags(self) -> set[str]:
        """The tags of the wheel that it was installed from."""
        wheel = self.distribution.read_text("WHEEL") or ""
        lines = re.findall(r"(?m)^Tag: *([\w.]+-[\w.]+-[\w.]+)\s*$", wheel)
        return {str(tag) for line in lines for tag in parse_tag(line)}

    @cached_property
    def compiled(self) -> bool:
        """Whether the package needs machine code. A pure wheel may carry programs as data."""
        tags = self.tags
        if tags and all(tag.endswith("-any") for tag in tags):
            return any(map(TAGGED.search, self.files))
        if tags and not any(re.search(r"\.pyi?$", path) for path in self.files):
            return True
        outside = self.prefix_files.values()
        return any(map(_LIBRARY.search, self.files)) or any(
            is_machine_code(self.site / path) for path in [*self.files, *outside]
        )

    @cached_property
    def _direct_url(self) -> dict[str, Any]:
        # In a conda package, this file names the folder in which conda built it.
        if (self.distribution.read_text("INSTALLER") or "").strip() == "conda":
            return {}
        try:
            return dict(json.loads(self.distribution.read_text("direct_url.json") or "{}"))
        except (ValueError, TypeError):
            return {}

    @property
    def editable(self) -> bool:
        return bool(dig(self._direct_url, "dir_info.editable", False))

    @cached_property
    def origin(self) -> Origin | None:
        """Where the package was installed from, unless that was an index."""
        found = self._direct_url
        if not found:
            return None
        if "vcs_info" in found:
            return Origin()
        return Origin.of(str(found.get("url")), self.site, str(found.get("subdirectory", "")))

    @cached_property
    def source(self) -> Path | None:
        """The folder that it was installed from, if that is still there."""
        return self.origin.folder if self.origin else checkout_of(self.site)

    @property
    def in_checkout(self) -> bool:
        return checkout_of(self.site) is not None

    @cached_property
    def entry_point_groups(self) -> set[str]:
        text = self.distribution.read_text("entry_points.txt") or ""
        return set(re.findall(r"(?m)^\[(.+)\]", text))

    @property
    def is_pytest_plugin(self) -> bool:
        return "pytest11" in self.entry_point_groups

    @property
    def stamp(self) -> tuple[str, int]:
        """A value that changes when the package is installed again."""
        return str(self.info), self.info.stat().st_mtime_ns


def requirements_of(distribution: Distribution) -> list[Requirement]:
    found = []
    for text in distribution.requires or ():
        with suppress(MalformedError):  # Old releases hold strings that pip once accepted.
            found.append(parse(text))
    return found


def installed_in(folders: Iterable[str | Path]) -> dict[str, Installed]:
    """Return the distributions in `folders` by name. The first one wins, as on `sys.path`."""
    found: dict[str, Installed] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):  # noqa: PTH208
                if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~"):
                    package = Installed(Path(folder, name).absolute())
                    found.setdefault(package.name, package)
    return found


def checkout_of(folder: Path) -> Path | None:
    """Return the checkout that a folder of `sys.path` belongs to, as after `setup.py develop`."""
    folder = folder.resolve()
    if folder.name.endswith("-packages"):
        return None
    root = folder.parent if folder.name == "src" else folder
    marks = ("pyproject.toml", "setup.py")
    return root if any(os.path.isfile(root / mark) for mark in marks) else None  # noqa: PTH113
