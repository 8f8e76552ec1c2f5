"""The distributions that the native run really used: it imported them, or found an entry point."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import metadata
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

from endian.qemu.pytest_runs.native.system import SystemUsage
from endian.qemu.pytest_runs.state import RECORDS, is_worker

# Listing these says nothing of what is used; a plugin that pytest loads is imported anyway.
_NOT_USES = ("console_scripts", "gui_scripts", "pytest11")


class Used(NamedTuple):
    version: str
    # Its top-level modules that were imported.
    modules: list[str]


class Usage:
    """Watches one native process: the session, or one of xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._ours: set[str] = set()
        self._system = SystemUsage(config)
        self._found: dict[str, metadata.Distribution] = {}
        # Every lookup of entry points ends in this method.
        select = metadata.EntryPoints.select

        @wraps(select)
        def watched(points: metadata.EntryPoints, **wanted: Any) -> metadata.EntryPoints:
            found = select(points, **wanted)
            for each in found if wanted else ():
                if each.dist and each.group not in _NOT_USES:
                    self._found[f"{each.group} {each.name} {each.value}"] = each.dist
            return found

        metadata.EntryPoints.select = watched  # type: ignore[method-assign, assignment]
        config.add_cleanup(lambda: setattr(metadata.EntryPoints, "select", select))

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """For what endian imports itself."""
        before = set(sys.modules)
        yield
        self._ours |= sys.modules.keys() - before

    def pytest_sessionfinish(self) -> None:
        if is_worker(self._config):
            (self._records / f"used-{os.getpid()}").write_text(json.dumps(self._here()))
            (self._records / f"system-{os.getpid()}").write_text(json.dumps([*self._system.here()]))

    def of_the_system(self) -> set[str]:
        """As `SystemUsage.here`, with the workers'."""
        workers = (json.loads(path.read_bytes()) for path in self._records.glob("system-*"))
        return self._system.here().union(*workers)

    def everywhere(self) -> dict[str, Used]:
        """By normalised name. The workers must have ended."""
        found = self._here()
        for path in self._records.glob("used-*"):
            for name, (version, modules) in json.loads(path.read_bytes()).items():
                found.setdefault(name, Used(version, [])).modules.extend(modules)
        return found

    @property
    def _records(self) -> Path:
        return self._config.stash[RECORDS][1]

    def _here(self) -> dict[str, Used]:
        files, advertised = self._imported_files(), set(map(_name, self._found.values()))
        found: dict[str, Used] = {}
        for folder in dict.fromkeys(sys.path):
            prefix = f"{self._config.invocation_params.dir / folder}{os.sep}"
            inside = {file.removeprefix(prefix) for file in files if file.startswith(prefix)}
            for each in metadata.distributions(path=[folder]):
                modules = _modules_among(each, inside) or _editable_among(each, files)
                if modules or (advertised and _name(each) in advertised):
                    found.setdefault(_name(each), Used(each.version, sorted(modules)))
        return {name: used for name, used in found.items() if name not in ("", "endian")}

    def _imported_files(self) -> dict[str, str]:
        """The top-level module of each file."""
        # Modules are listed as their imports end. Before pytest come those of .pth files.
        modules = dropwhile(lambda entry: entry[0] != "pytest", list(sys.modules.items()))
        found = {}
        for name, module in modules:
            if name not in self._ours and issubclass(type(module), type(sys)):
                # A lazy module would load if asked for an attribute in the usual way.
                file = object.__getattribute__(module, "__dict__").get("__file__")
                if isinstance(file, str):
                    found[file] = name.partition(".")[0]
        return found


USAGE = pytest.StashKey[Usage]()


def _modules_among(distribution: metadata.Distribution, files: Collection[str]) -> set[str]:
    if record := distribution.read_text("RECORD"):
        own = (line.partition(",")[0] for line in record.splitlines())
        return {_top(path) for path in own if path in files}
    # Debian removes RECORD, and an .egg-info has none.
    return set((distribution.read_text("top_level.txt") or "").split()) & set(map(_top, files))


def _editable_among(distribution: metadata.Distribution, files: dict[str, str]) -> set[str]:
    try:
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        source = origin["dir_info"]["editable"] and unquote(urlsplit(origin["url"]).path) + "/"
    except (ValueError, KeyError, TypeError):
        return set()
    # A checkout may hold a virtual environment.
    own = (file for file in files if source and file.startswith(source))
    return {files[file] for file in own if "-packages/" not in file}


def _top(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]


def _name(distribution: metadata.Distribution) -> str:
    names = distribution.metadata.get_all("Name") if distribution.metadata else None
    return re.sub(r"[-_.]+", "-", names[0]).lower() if names else ""
