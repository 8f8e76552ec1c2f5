"""The guest that endian's own commands use: the library's stack, and pytest."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from endian.qemu.container import Container, Launch
from endian.qemu.debian.suites import GUEST, host_architecture, package_set
from endian.qemu.images import Image, ensure_image
from endian.qemu.images.request import suite_name
from endian.settings import Settings, load_settings

# An optional set is wanted where the host has its modules.
_OPTIONAL_SETS = {"runtime": ("onnxruntime",), "serving": ("aiohttp", "grpc")}


def default_packages(settings: Settings, sets: Iterable[str] | None = None) -> tuple[str, ...]:
    """Return the Debian packages. `sets` may add "runtime" and "serving"; None follows the host."""
    if sets is None:
        sets = [name for name, modules in _OPTIONAL_SETS.items() if all(map(find_spec, modules))]
    return package_set(suite_name(settings), "pytest", "library", *sets)


def default_image(
    settings: Settings, sets: Iterable[str] | None = None, *, twin: bool = False
) -> Image:
    architecture = host_architecture() if twin else GUEST
    return ensure_image(settings, default_packages(settings, sets), architecture=architecture)


def module_image(settings: Settings, sets: Iterable[str] | None, *, twin: bool = False) -> Image:
    """Return the image that `run_module` uses, building it if necessary."""
    # Debian builds the library's stack for its default Python.
    return default_image(replace(settings, python=None), sets, twin=twin)


def run_module(
    module: str,
    *arguments: str | Path,
    settings: Settings | None = None,
    sets: Iterable[str] | None = None,
    twin: bool = False,
    input: bytes | None = None,
    binds: Sequence[Path] = (),
) -> "subprocess.CompletedProcess[bytes]":
    """Run `python3 -m module` on a big-endian machine, or with `twin` in its native twin."""
    # -P, so that a file in the user's folder cannot stand in for a module.
    command = ["-P", "-m", module, *map(str, arguments)]
    if sys.byteorder == "big":
        return subprocess.run([sys.executable, *command], input=input or b"", capture_output=True)
    settings = replace(settings or load_settings(), python=None)
    image = module_image(settings, sets, twin=twin)
    # The host's PYTHONPATH may hold extensions for the host's CPU.
    launch = Launch(["python3", *command], env={"PYTHONPATH": None}, binds=binds)
    return Container(image, settings).capture(launch, input=input)
