"""Reports what a session really used: distributions, system libraries and programs."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import wraps
from importlib import metadata
from itertools import dropwhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pytest

from .protocol import Used
from .state import SEND, SPEC, module_file

# Listing these says nothing of what is used. A plugin that pytest loads is imported anyway.
_NOT_USES = ("console_scripts", "gui_scripts", "pytest11")
# These modules try several programs in turn, and can do without them.
_PROBING = ("ctypes.util", "platform", "uuid")


class Usage:
    """Observes one process: the session, or one of xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._advertised: dict[str, metadata.Distribution] = {}
        self._commands: set[str] = set()
        self._is_native = config.stash[SPEC].machine == "native"
        if self._is_native:
            self._libraries = _mapped_libraries()
            self._observe_entry_points()
            self._observe_programs()

    def _observe_entry_points(self) -> None:
        select = metadata.EntryPoints.select  # Every lookup of entry points ends in this method.

        @wraps(select)
        def observed(points: metadata.EntryPoints, **wanted: Any) -> metadata.EntryPoints:
            found = select(points, **wanted)
            for each in found:
                if wanted and each.dist and each.group not in _NOT_USES:
                    self._advertised[f"{each.group} {each.name} {each.value}"] = each.dist
            return found

        metadata.EntryPoints.select = observed  # type: ignore[method-assign, assignment]
        self._config.add_cleanup(lambda: setattr(metadata.EntryPoints, "select", select))

    def _observe_programs(self) -> None:
        # An audit hook would see more, but it slows every call of `id` and cannot be removed.
        start = subprocess.Popen.__init__

        @wraps(start)
        def observed(process: "subprocess.Popen[Any]", *arguments: Any, **options: Any) -> None:
            __tracebackhide__ = True
            start(process, *arguments, **options)
            with suppress(AttributeError, IndexError, TypeError):
                self._note_command(process.args, shell=options.get("shell", False))

        subprocess.Popen.__init__ = observed  # type: ignore[method-assign, assignment]
        self._config.add_cleanup(lambda: setattr(subprocess.Popen, "__init__", start))

    def _note_command(self, command: Any, *, shell: bool) -> None:
        frame: Any = sys._getframe(2)
        while frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if frame.f_globals.get("__name__") not in _PROBING:
            first = os.fsdecode(command[0] if isinstance(command, list | tuple) else command)
            parts = re.split(r"[|;&]+", first) if shell else ()
            self._commands.update([word for p in parts for word in p.split()[:1]] or [first])

    def pytest_sessionfinish(self) -> None:
        files = _imported_files()
        if self._is_native:
            programs = list(filter(None, map(shutil.which, self._commands)))
            found = self._distributions(files), programs, self._libraries, _mapped_libraries()
        else:  # Reading the metadata would be slow under emulation.
            found = {}, [], [], []
        self._config.stash[SEND](Used(sorted(set(files.values())), *found))

    def _distributions(self, files: dict[str, str]) -> dict[str, tuple[str, list[str]]]:
        advertised = set(map(_name, self._advertised.values()))
        found: dict[str, tuple[str, list[str]]] = {}
        for folder in dict.fromkeys(map(str, sys.path)):
            prefix = f"{self._config.invocation_params.dir / folder}{os.sep}"
            inside = {file.removeprefix(prefix) for file in files if file.startswith(prefix)}
            for each in metadata.distributions(path=[folder]):
                modules = _modules_among(each, inside) or _editable_among(each, files)
                if modules or (advertised and _name(each) in advertised):
                    found.setdefault(_name(each), (each.version, sorted(modules)))
        return {name: used for name, used in found.items() if name not in ("", "endian")}


def _imported_files() -> dict[str, str]:
    """The top-level module of each file that is imported."""
    # Modules are listed as their imports end. Those of .pth files come before pytest.
    modules = dropwhile(lambda entry: entry[0] != "pytest", list(sys.modules.items()))
    return {file: name.partition(".")[0] for name, each in modules if (file := module_file(each))}


def _mapped_libraries() -> list[str]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes())
    return sorted(set(re.findall(r" (/.*\.so[.\d]*)$", lines, re.MULTILINE)))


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
