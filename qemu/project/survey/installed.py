"""One installed distribution, read from its metadata. Nothing here needs pip."""

import csv
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from endian.core.errors import MalformedError
from endian.qemu.project.survey.requirements import parse, version_of
from endian.qemu.project.survey.tree import is_machine_code
from endian.qemu.urls import path_of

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
        found = []
        for text in self.distribution.requires or ():
            with suppress(MalformedError):  # Old releases hold strings that pip once accepted.
                found.append(parse(text))
        return found

    @cached_property
    def files(self) -> list[str]:
        """Its files inside site-packages, relative to it."""
        if record := self.distribution.read_text("RECORD"):
            paths = [row[0] for row in csv.reader(record.splitlines()) if row]
        else:
            # Debian removes RECORD from its packages.
            tops = (self.distribution.read_text("top_level.txt") or "").split()
            paths = []
            for top in [*(tops or [self.name.replace("-", "_")]), self.info.name]:
                for path in [*self.site.glob(f"{top}.*"), self.site / top]:
                    found = path.rglob("*") if path.is_dir() else [path]
                    paths += [str(f.relative_to(self.site)) for f in found if f.is_file()]
        inside = (path for path in paths if not path.startswith(("..", "/")))
        return [path for path in inside if "__pycache__/" not in path]

    @cached_property
    def modules(self) -> set[str]:
        """What it makes importable; under a namespace package, two levels deep."""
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
    def compiled(self) -> bool:
        """Whether it needs its machine code. A pure wheel may carry programs as mere data."""
        tags = re.findall(r"^Tag: *(\S+)", self.distribution.read_text("WHEEL") or "", re.M)
        if tags and all(tag.endswith("-any") for tag in tags):
            return any(re.search(r"\.(cpython-[^/]*|abi3)\.so$", path) for path in self.files)
        if tags and not any(re.search(r"\.pyi?$", path) for path in self.files):
            return True
        programs = (self.distribution.read_text("RECORD") or "").splitlines()
        outside = [line.partition(",")[0] for line in programs if line.startswith("..")]
        return any(map(_LIBRARY.search, self.files)) or any(
            is_machine_code(self.site / path) for path in [*self.files, *outside]
        )

    @cached_property
    def _origin(self) -> dict[str, object]:
        try:
            return dict(json.loads(self.distribution.read_text("direct_url.json") or "{}"))
        except (ValueError, TypeError):
            return {}

    @property
    def editable(self) -> bool:
        details = self._origin.get("dir_info")
        return isinstance(details, dict) and bool(details.get("editable"))

    @property
    def from_repository(self) -> bool:
        return "vcs_info" in self._origin

    @cached_property
    def source(self) -> Path | None:
        """The folder that it was installed from, if that is still there."""
        if "dir_info" in self._origin:
            folder = path_of(str(self._origin.get("url")))
            return folder.resolve() if folder.is_dir() else None
        return checkout_of(self.site)

    @property
    def in_checkout(self) -> bool:
        return checkout_of(self.site) is not None

    @property
    def is_pytest_plugin(self) -> bool:
        return "[pytest11]" in (self.distribution.read_text("entry_points.txt") or "")

    @property
    def stamp(self) -> tuple[str, int]:
        """Changes when it is installed again."""
        return str(self.info), self.info.stat().st_mtime_ns


def installed_in(folders: Iterable[str | Path]) -> dict[str, Installed]:
    """The distributions in `folders` by name; the first of a name wins, as on `sys.path`."""
    found: dict[str, Installed] = {}
    for folder in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):  # noqa: PTH208
                if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~"):
                    package = Installed(Path(folder, name).absolute())
                    found.setdefault(package.name, package)
    return found


def checkout_of(folder: Path) -> Path | None:
    """The project that a folder of `sys.path` belongs to, as after `setup.py develop`."""
    folder = folder.resolve()
    root = folder.parent if folder.name == "src" else folder
    marks = () if folder.name.endswith("-packages") else ("pyproject.toml", "setup.py")
    return root if any(os.path.isfile(root / mark) for mark in marks) else None  # noqa: PTH113
