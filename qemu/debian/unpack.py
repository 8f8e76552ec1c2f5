"""Unpack a .deb without running any of it.

Files reach the disk under numbers. Their paths, and all links and folders, are returned as data,
so no member can choose where it is written.
"""

import gzip
import io
import lzma
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from endian.core.errors import HostError, needs_extra
from endian.qemu.debian.seek import read_sorted_member
from endian.qemu.debian.suites import MERGED

with needs_extra("qemu"):
    from debian.arfile import ArError, ArFile


# Nobody reads these in a test run. Licences stay, since an exported image is passed on.
_LEFT_OUT = re.compile(
    r"usr/share/(man|info|locale|lintian|bug|doc-base)(/|$)|usr/share/doc/[^/]+/(?!copyright$)"
)
_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+(/\S+)\s+\S+\s+(/\S+)")
# What a damaged archive raises. The last two come from an impossible size or time.
_DAMAGE = (
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    gzip.BadGzipFile,
    EOFError,
    ValueError,
    OverflowError,
)


@dataclass
class PackageFiles:
    """A package's paths, relative to the root."""

    files: dict[str, str] = field(default_factory=dict)  # Each path, and its name on disk.
    programs: list[str] = field(default_factory=list)  # The files that may be executed.
    folders: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    # Links that the package's script would ask update-alternatives for.
    alternatives: dict[str, str] = field(default_factory=dict)


def merged(path: str) -> str:
    """Return the place of `path` in a root where /bin, /lib and the like are links into /usr."""
    return f"usr/{path}" if path.partition("/")[0] in MERGED else path


def unpack(deb: bytes, folder: Path) -> PackageFiles:
    contents, parts = PackageFiles(), _parts(deb)
    with _open_part(parts, "control.tar") as control:
        for member in control:
            if member.name.removeprefix("./") == "postinst" and member.isreg():
                script = _content(control, member).read().decode(errors="replace")
                for link, target in _ALTERNATIVE.findall(re.sub(r"\\\n|[\"']", " ", script)):
                    if "$" not in link + target:
                        contents.alternatives[_inside(link.lstrip("/"))] = target
    with _open_part(parts, "data.tar") as data:
        for number, member in enumerate(data):
            path = _inside(member.name)
            if not path or _LEFT_OUT.match(path):
                continue
            if member.isdir():
                contents.folders.append(path)
            elif member.issym():
                # base-files ships the links that `merged` stands for.
                if path != member.linkname:
                    contents.links[path] = member.linkname
            elif member.isreg():
                contents.files[path] = str(number)
                _write(data, member, folder / str(number))
            elif member.islnk() and (original := contents.files.get(_inside(member.linkname))):
                contents.files[path] = original
            if path in contents.files and member.mode & 0o111:
                contents.programs.append(path)
    return contents


def extract_member(deb: bytes, path: str, destination: Path) -> None:
    """Unpack one program from a package, if possible without decompressing the rest."""
    parts = _parts(deb)
    packed = parts.get("data.tar.xz")
    if packed and (content := read_sorted_member(packed, f"./{path}")):
        destination.write_bytes(content)
        destination.chmod(0o755)
        return
    with _open_part(parts, "data.tar") as data:
        for member in data:
            if member.isreg() and _inside(member.name) == path:
                _write(data, member, destination)
                return
    raise HostError(f"the package holds no {path}")


def _inside(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise HostError(f"refused, as its member {name!r} lies outside the root")
    return merged("/".join(parts))


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], archive.extractfile(member))


def _write(archive: tarfile.TarFile, member: tarfile.TarInfo, destination: Path) -> None:
    with destination.open("xb") as file:
        shutil.copyfileobj(_content(archive, member), file, 1 << 20)
    destination.chmod(0o755 if member.mode & 0o111 else 0o644)
    os.utime(destination, (member.mtime, member.mtime))  # Bytecode is checked against this.


def _parts(deb: bytes) -> dict[str, bytes]:
    try:
        return {member.name: member.read() for member in ArFile(fileobj=io.BytesIO(deb))}
    except (ArError, OSError, ValueError) as error:
        raise HostError(f"not a Debian package: {error}") from None


@contextmanager
def _open_part(parts: dict[str, bytes], stem: str) -> Iterator[tarfile.TarFile]:
    name = next((stem + suffix for suffix in ("", ".xz", ".gz") if stem + suffix in parts), None)
    if name is None:
        raise HostError(f"it holds {', '.join(parts)}, but no {stem}, {stem}.xz or {stem}.gz")
    try:
        with tarfile.open(fileobj=io.BytesIO(parts[name])) as archive:
            yield archive
    except _DAMAGE as error:
        raise HostError(f"its {name} is damaged: {error}") from None
