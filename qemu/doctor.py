"""Whether this host can run s390x programs, check by check."""

import os
import platform
import shutil
import sys
from importlib.util import find_spec
from typing import NamedTuple

from endian.core.errors import EndianError, HostError, needs_extra
from endian.qemu import cache
from endian.qemu.container import Container, Launch, backends
from endian.qemu.debian.release import parse_release
from endian.qemu.debian.state import cached_release
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import Image
from endian.qemu.machine import nearest_existing
from endian.qemu.urls import without_password
from endian.settings import Settings

_SPACE_NEEDED = 600_000_000


class Check(NamedTuple):
    name: str
    status: str  # "ok", "no" (endian can do without it), "untried" or "fault".
    detail: str


def examine(settings: Settings, *, offline: bool) -> tuple[list[Check], str | None]:
    """Return the checks, and the backend that a run would use."""
    system = f"{platform.system()} {platform.release()}, {platform.machine()}"
    try:
        host = host_architecture()
        with needs_extra("qemu"):
            from endian.qemu.debian.archive import fetch_release, usable_mirrors
            from endian.qemu.images.manage import list_images

            if not find_spec("pysequoia"):
                raise ModuleNotFoundError(name="pysequoia")
    except HostError as error:
        return [Check("host", "fault", f"{system}: {error}")], None
    checks = [Check("host", "ok", f"{system}, {sys.byteorder}-endian")]

    images = list_images(settings)
    suites = parse_release(cached[1]).names if (cached := cached_release(settings)) else ()
    fitting = [i for i in images if i.suite in (settings.image, *suites) and i.host == host]
    # An image that has lost files is left out; the next run that needs it rebuilds it.
    image = next((i for i in fitting if i.architecture == GUEST and cache.intact(i.folder)), None)
    checks.append(_cache(settings, len(images), warm=image is not None))

    if offline:
        checks.append(Check("mirror", "untried", without_password(usable_mirrors(settings)[0])))
    else:
        try:
            mirror = fetch_release(settings)[0]
            detail = f"{without_password(mirror)} has {settings.image}, with a good signature"
            checks.append(Check("mirror", "ok", detail))
        except EndianError as error:
            checks.append(Check("mirror", "no" if image else "fault", str(error)))

    found, backend = _backends(settings, image)
    checks += [*found, _file_tracing()]
    if image and backend:
        checks.append(_guest(settings, image))
    return checks, backend


def _cache(settings: Settings, images: int, *, warm: bool) -> Check:
    folder = settings.cache_dir
    nearest = nearest_existing(folder)
    free = shutil.disk_usage(nearest).free
    detail = f"{folder}, {images} {'image' if images == 1 else 'images'}, {free / 1e9:,.1f} GB free"
    if os.statvfs(nearest).f_flag & os.ST_NOEXEC:
        return Check("cache", "fault", f"{folder} is mounted noexec; set ENDIAN_CACHE_DIR")
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        problem = "it is not a writable folder"
    elif free < _SPACE_NEEDED:
        problem = f"an image needs {_SPACE_NEEDED / 1e9:.1f} GB"
    else:
        return Check("cache", "ok", detail)
    return Check("cache", "no" if warm else "fault", f"{detail}: {problem}; set ENDIAN_CACHE_DIR")


def _backends(settings: Settings, image: Image | None) -> tuple[list[Check], str | None]:
    checks, chosen = [], None
    for backend in backends.ALL:
        name = f"backend {backend.name}"
        if reason := backends.obstacle(backend.name, image):
            status = "fault" if settings.backend == backend.name else "no"
            checks.append(Check(name, status, reason))
            continue
        if image is None and backend.name in ("proot", "direct"):
            checks.append(Check(name, "untried", f"{backend.summary}; it comes with an image"))
        else:
            checks.append(Check(name, "ok", backend.summary))
        if chosen is None and settings.backend in ("auto", backend.name):
            chosen = backend.name
    if chosen is None and settings.backend == "auto":
        checks.append(Check("backend", "fault", "none can run here"))
    return checks, chosen


def _file_tracing() -> Check:
    if reason := backends.guard_obstacle():
        effect = "a build is redone when any file of its project changes"
        return Check("file tracing", "no", f"{reason}; {effect}")
    return Check("file tracing", "ok", "a build is redone only when a file that it read changes")


def _guest(settings: Settings, image: Image) -> Check:
    code = "import platform, sys; print(sys.version.split()[0], platform.machine(), sys.byteorder)"
    try:
        done = Container(image, settings).capture(Launch(["python3", "-I", "-c", code]))
    except HostError as error:
        return Check("guest", "fault", str(error))
    match done.stdout.decode(errors="replace").split():
        case [version, machine, "big"]:
            return Check("guest", "ok", f"Python {version}, {machine}, big-endian")
    return Check("guest", "fault", f"Python fails: {done.stderr.decode(errors='replace').strip()}")
