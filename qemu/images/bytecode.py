"""Bytecode, written at native speed.

Compiling under emulation is most of a first import. Bytecode does not depend on the CPU, so the
same suite's Python for the host writes it.
"""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.images.image import Image, tool_command
from endian.settings import Settings

# These folders are seldom imported, so the guest compiles their files on first use.
_SELDOM_USED = frozenset(
    {"__pycache__", "benchmarks", "examples", "f2py", "idlelib", "pydoc_data", "test", "tests"}
)

# Reads NUL-separated triples of paths. A file that is not valid Python is left to fail on import.
_SCRIPT = """
import gc, py_compile, sys
gc.disable()
mode = py_compile.PycInvalidationMode["CHECKED_HASH" if sys.argv[1:] else "TIMESTAMP"]
paths = sys.stdin.buffer.read().decode("utf-8", "surrogateescape").split("\\0")
for source, output, shown in zip(paths[::3], paths[1::3], paths[2::3]):
    try:
        py_compile.compile(source, output, shown, invalidation_mode=mode, quiet=2)
    except OSError as error:
        if error.filename != source:
            sys.exit(f"{error.errno}")
"""


def worth_compiling(path: str) -> bool:
    return path.endswith(".py") and _SELDOM_USED.isdisjoint(path.split("/"))


def bytecode_name(source: str, python_version: str) -> str:
    return f"{source.removesuffix('.py')}.cpython-{python_version.replace('.', '')}.pyc"


def can_compile(image: Image) -> bool:
    return (image.tools / f"usr/bin/python{image.python_version}").exists()


def run_natively(
    tools: Path,
    host: str,
    python_version: str,
    script: str,
    *arguments: Path | str,
    input: bytes = b"",
) -> "subprocess.CompletedProcess[bytes]":
    """Run `script` on the minimal Python in an image's `tools`."""
    python = tool_command(tools, host, tools / f"usr/bin/python{python_version}")
    try:
        return subprocess.run(
            [*python, "-SPB", "-Xutf8", "-Wignore", "-c", script, *arguments],
            input=input,
            env={"PYTHONHOME": str(tools / "usr")},
            capture_output=True,
        )
    except PermissionError:
        raise HostError(
            f"cannot run programs in {tools}; set ENDIAN_CACHE_DIR to a folder that is not noexec"
        ) from None


def compile_files(
    tools: Path,
    host: str,
    python_version: str,
    jobs: Sequence[tuple[str, str, str]],
    *,
    editable: bool = False,
) -> None:
    """Compile each job: a source, the file to write, and the source's path in the guest.

    The bytecode of an `editable` source is checked against its content, and not its time.
    """
    paths = b"\0".join(os.fsencode(path) for job in jobs for path in job)
    arguments = ["hash"] if editable else []
    done = run_natively(tools, host, python_version, _SCRIPT, *arguments, input=paths)
    if (message := done.stderr.decode(errors="replace").strip()).isdigit():
        raise OSError(int(message), os.strerror(int(message)))
    if done.returncode:
        raise HostError(f"Debian's Python for this host failed ({done.returncode}): {message}")


def bytecode_folder(image: Image, settings: Settings) -> Path:
    """Return the guest's PYTHONPYCACHEPREFIX, which keeps bytecode out of the user's folders.

    With a prefix Python ignores every __pycache__, so it starts as a copy of the image's.
    """
    # The folder is repaired in place, because it also holds what guests have compiled.
    folder = cache.scratch(settings) / image.id / "bytecode"
    if not cache.intact(folder / "usr/lib"):
        with cache.locked(folder):
            (folder / "usr/lib").mkdir(parents=True, exist_ok=True)
            for pycache in (image.root / "usr/lib").rglob("__pycache__"):
                copy = folder / pycache.parent.relative_to(image.root)
                copy.mkdir(parents=True, exist_ok=True)
                for file in pycache.iterdir():
                    if not (copy / file.name).exists():
                        shutil.copyfile(file, copy / ".part").replace(copy / file.name)
            cache.seal(folder / "usr/lib")
    return folder
