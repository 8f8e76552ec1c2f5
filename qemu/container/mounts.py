"""The guest's view of the files, as a list of mounts.

The image supplies /usr and /etc. Every other top-level folder is the host's own.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from endian.qemu.debian.suites import MERGED

SYSTEM = ("usr", "etc", *MERGED)
# Where Linux distributions keep their trusted certificates. The first is Debian's.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_CERTIFICATES = Path("/etc/ssl/certs")
# Users and name resolution are the host's.
_HOST_ETC = ("/etc/group", "/etc/hosts", "/etc/passwd", "/etc/resolv.conf")


class Mount(NamedTuple):
    kind: str  # "bind", "read-only", "link", or "folder" for an empty one.
    source: str
    target: str


def host_bundle() -> Path | None:
    """Return the file that holds the certificates which the host trusts."""
    return next((path.resolve() for path in map(Path, _BUNDLES) if os.access(path, os.R_OK)), None)


def trusted_certificates() -> dict[Path, Path]:
    """Map the guest's path for certificates to the host's certificates."""
    bundle = host_bundle()
    if bundle and bundle != Path(_BUNDLES[0]):
        return {Path(_BUNDLES[0]): bundle}
    return {_CERTIFICATES: _CERTIFICATES} if os.access(_CERTIFICATES, os.R_OK) else {}


def host_paths(root: Path, wanted: Iterable[Path]) -> list[Path]:
    """List the host's paths that the guest sees, outermost first.

    A wanted path never hides the image's own files: from /usr/bin, the guest sees its own.
    """
    top = [
        path
        for path in sorted(Path("/").iterdir())
        if path.name not in SYSTEM and not path.name.startswith(".")
    ]
    inner: list[Path] = []
    for path in sorted({Path(os.path.realpath(path)) for path in wanted}):
        if len(path.parts) < 3 or path.parts[1] not in SYSTEM or not os.access(path, os.F_OK):
            continue
        if path == Path(_BUNDLES[0]):  # It is placed anyway.
            continue
        own = root / path.relative_to("/")
        hides = own.is_symlink() or own.is_file() or (own.is_dir() and any(own.iterdir()))
        if not hides and not any(map(path.is_relative_to, inner)):
            inner.append(path)
    etc = [Path(name) for name in _HOST_ETC if os.access(name, os.R_OK)]
    return [*top, *(path for path in etc if not any(map(path.is_relative_to, inner))), *inner]


def plan_mounts(
    root: Path,
    wanted: Iterable[Path],
    protected: Path,
    placed: Mapping[Path, Path],
    replaced: Mapping[Path, Path],
) -> list[Mount]:
    """List the mounts that make up the guest's root, in order.

    `protected` is the cache's folder that holds `root`, and is made read-only. `placed` maps paths
    in the guest to read-only files of the host. `replaced` does so for writable ones, which are
    mounted over everything else.
    """
    mounts = [_mirrored(root / name, f"/{name}") for name in SYSTEM if (root / name).exists()]
    opened: set[Path] = set()
    shown = host_paths(root, wanted)
    for path in (*shown, *placed):
        if len(path.parts) > 2 and not (root / path.relative_to("/")).exists():
            # A read-only folder cannot gain a mount point, so rebuild it entry by entry.
            opened.add(next(p for p in path.parents if (root / p.relative_to("/")).is_dir()))
    for folder in sorted(opened):
        mounts.append(Mount("folder", "", str(folder)))
        entries = sorted((root / folder.relative_to("/")).iterdir())
        mounts += [_mirrored(entry, str(folder / entry.name)) for entry in entries]
    mounts += [Mount("read-only", str(source), str(path)) for path, source in placed.items()]
    for path in shown:
        if len(path.parts) == 2 and path.is_symlink():
            mounts.append(Mount("link", str(path.readlink()), str(path)))
        elif os.access(path, os.F_OK):
            mounts.append(Mount("bind", str(path), str(path)))
    mounts += [Mount("bind", str(source), str(path)) for path, source in replaced.items()]
    return [*mounts, Mount("read-only", str(protected), str(protected))]


def _mirrored(source: Path, target: str) -> Mount:
    if source.is_symlink():
        return Mount("link", str(source.readlink()), target)
    return Mount("read-only", str(source), target)
