"""What each Python in a guest does as it starts, whatever its options and variables.

This file is copied beside the guest's endian. It runs under emulation at every start, so it
imports next to nothing. For that reason it uses `_signal`: the public module would add a tenth to
the start-up time, and would hide a `signal.py` beside the user's script.
"""

# ruff: noqa: PTH116, PTH118, PTH123, PTH207

import _signal  # type: ignore[import-not-found]
import os
import site
import sys
import time
import zlib
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_REFUSED = "cannot open shared object file: it was built for the host, so s390x has no such library"


def install(
    packages: list[str], fixed: tuple[str, ...], root: str, ldconfig: list[str], twin: bool
) -> None:
    """Set up this interpreter, and add the folders in `packages` to its path.

    `fixed` are the folders of the image and the store, whose files never change.
    With no container, the image is at `root`, and `ldconfig` lists its libraries.
    """
    if "endian_pytest" in sys._xoptions:
        import gc

        gc.disable()  # Nothing that pytest imports is garbage. The plugin enables it again.
    try:  # noqa: SIM105
        # The supervisor sends this after SIGINT, to end a blocking call that began too soon.
        _signal.signal(_signal.SIGURG, lambda number, frame: None)
    except ValueError:  # A subinterpreter has no signals.
        pass
    sys.meta_path.insert(0, patches)
    _check_bytecode_by_content(fixed)
    if twin:
        _refuse_host_libraries(fixed, root)
    else:
        _report_failed_starts()
    if ldconfig:
        patches.wanted["ctypes.util"] = lambda util: _find_libraries_with(ldconfig, util)
    for folder in packages:
        site.addsitedir(folder)
    if workspace := os.environ.get("ENDIAN_WORKSPACE"):
        _import_from_copy(*workspace.split("\n"))


def _import_from_copy(checkout: str, copy: str) -> None:
    """Point sys.path at the workspace, which with no container cannot be mounted."""
    for position, folder in enumerate(sys.path):
        if f"{folder}/".startswith(f"{checkout}/") and "-packages" not in folder:
            sys.path[position] = copy + folder.removeprefix(checkout)


class _Patches:
    """Changes some modules as they are imported, since importing them now would be slow."""

    def __init__(self) -> None:
        self.wanted: dict[str, Callable[[Any], None]] = {}

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.wanted:
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        if spec and hasattr(spec.loader, "path"):  # A loader of this one file.

            def exec_module(module: "Any") -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                self.wanted[name](module)

            spec.loader.exec_module = exec_module
        return spec


patches = _Patches()


def _check_bytecode_by_content(fixed: tuple[str, ...]) -> None:
    """Make Python compare bytecode with its source's checksum, in place of the source's time."""

    def stat(path: "Any", **options: "Any") -> os.stat_result:
        status = os.stat(path, **options)
        if os.fspath(path).startswith(fixed):
            return status
        with open(path, "rb") as file:
            stamp = zlib.crc32(file.read())
        return os.stat_result((*status[:8], stamp, status[9]))

    def path_stats(self: object, path: str) -> "dict[str, float]":
        status = stat(path)
        return {"mtime": status.st_mtime, "size": status.st_size}

    def patch_pytest(rewrite: "Any") -> None:
        # Older releases of pytest check their rewritten modules with `os.stat` alone.
        rewrite.os = type(os)("os")
        vars(rewrite.os).update(vars(os), stat=stat)

    SourceFileLoader.path_stats = path_stats  # type: ignore[method-assign]
    patches.wanted["_pytest.assertion.rewrite"] = patch_pytest


def _report_failed_starts() -> None:
    """Make posix_spawn raise for a missing program. It would not, as qemu runs vfork as fork."""

    def checked(spawn: "Callable[..., int]", searches: bool) -> "Callable[..., int]":
        def wrapper(path: "Any", /, *arguments: "Any", **options: "Any") -> int:
            name = os.fsdecode(path)
            folders = os.get_exec_path() if searches and "/" not in name else [""]
            places = [os.path.join(folder, name) for folder in folders]
            if not any(os.access(place, os.X_OK) for place in places):
                import errno

                code = errno.EACCES if any(map(os.path.exists, places)) else errno.ENOENT
                raise OSError(code, os.strerror(code), path)
            return spawn(path, *arguments, **options)

        wrapper.__name__, wrapper.__doc__ = spawn.__name__, spawn.__doc__
        return wrapper

    os.posix_spawn = checked(os.posix_spawn, False)
    os.posix_spawnp = checked(os.posix_spawnp, True)
    # With this documented switch, subprocess forks, and learns of every failure through a pipe.
    patches.wanted["subprocess"] = lambda module: setattr(module, "_USE_POSIX_SPAWN", False)


def _refuse_host_libraries(fixed: tuple[str, ...], root: str) -> None:
    """Keep the twin from loading the host's libraries, and so passing where s390x would fail.

    It may load the libraries of the image and the store, and those that the run itself has built.
    """
    started = float(os.environ.get("ENDIAN_STARTED") or time.time())

    def check(library: "Any", error: type[Exception] = OSError) -> None:
        if not isinstance(library, str | bytes | os.PathLike) or not library:
            return
        name = os.fsdecode(library)
        if "/" in name:
            real = os.path.realpath(name)
            own = real.startswith(fixed) or not os.access(real, os.F_OK)
            if not own and os.stat(real).st_ctime < started:
                raise error(f"{name}: {_REFUSED}")
        elif root:  # With no container, the loader would go on to the host's folders.
            from glob import escape, glob

            if not glob(f"{escape(root)}/usr/lib/*/{escape(name)}"):
                raise error(f"{name}: cannot open shared object file: No such file or directory")

    def audit(event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "ctypes.dlopen":
            check(arguments[0])
        elif event == "import" and arguments[1]:  # Only an extension module comes with its file.
            check(arguments[1], ImportError)

    def patch_cffi(backend: "Any") -> None:
        load = backend.load_library

        def load_library(library: "Any", *flags: int) -> "Any":
            check(library)
            return load(library, *flags)

        class FFI(backend.FFI):  # type: ignore[misc]
            def dlopen(self, library: "Any", *flags: int) -> "Any":
                check(library)
                return super().dlopen(library, *flags)

        backend.load_library, backend.FFI = load_library, FFI

    sys.addaudithook(audit)
    patches.wanted["_cffi_backend"] = patch_cffi


def _find_libraries_with(ldconfig: list[str], util: "Any") -> None:
    """Make ctypes use the image's ldconfig, since with no container /sbin is the host's."""

    def find(name: str) -> str | None:
        import subprocess

        listed = subprocess.run(ldconfig, capture_output=True, text=True).stdout.split()
        return next((word for word in listed if word.startswith(f"lib{name}.")), None)

    util.find_library = find
