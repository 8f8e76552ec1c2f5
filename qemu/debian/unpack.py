"""Unpack a .deb without running any of it.

Only regular files and folders reach the disk. Symbolic links are returned as data, so no
member can be written through one.
"""

import gzip
import lzma
import os
import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, BinaryIO, cast

from endian.core.errors import HostError, needs_extra

with needs_extra("qemu"):
    from debian.arfile import ArError, ArFile

__all__ = ["Contents", "extract_member", "merged", "unpack"]

# Nobody reads these in a test run. Licences stay, since an exported image is passed on.
_LEFT_OUT = re.compile(
    r"usr/share/(man|info|locale|lintian|bug|doc-base)(/|$)|usr/share/doc/[^/]+/(?!copyright$)"
)
_MERGED = re.compile(r"(bin|sbin|lib|lib32|lib64|libx32)(/|$)")
_ALTERNATIVE = re.compile(r"--(?:install|slave)\s+(/\S+)\s+\S+\s+(/\S+)")


@dataclass
class Contents:
    """A package's paths, relative to the root."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    # Links that the package's script would ask update-alternatives for.
    alternatives: dict[str, str] = field(default_factory=dict)


def merged(path: str) -> str:
    """`path` where /bin, /lib and the like are links into /usr."""
    return f"usr/{path}" if _MERGED.match(path) else path


def unpack(deb: BinaryIO, folder: Path) -> Contents:
    contents = Contents()
    with _part(deb, "control.tar") as control:
        for member in control:
            if member.name.removeprefix("./") == "postinst" and member.isreg():
                script = _content(control, member).read().decode(errors="replace")
                for link, target in _ALTERNATIVE.findall(re.sub(r"\\\n|[\"']", " ", script)):
                    if "$" not in link + target:
                        contents.alternatives[_inside(link.lstrip("/"))] = target
    made: set[Path] = set()
    written: set[str] = set()
    with _part(deb, "data.tar") as data:
        for member in data:
            path = _inside(member.name)
            if not path or _LEFT_OUT.match(path):
                continue
            if member.isdir():
                contents.folders.append(path)
            elif member.issym():
                # base-files ships the links that `merged` stands for.
                if path != member.linkname:
                    contents.links[path] = member.linkname
            elif path not in written and (member.isreg() or member.islnk()):
                destination = folder / path
                if destination.parent not in made:
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    made.add(destination.parent)
                if member.isreg():
                    _write(data, member, destination)
                elif (original := _inside(member.linkname)) in written:
                    shutil.copy2(folder / original, destination)
                else:
                    continue
                written.add(path)
    contents.files = sorted(written)
    return contents


def extract_member(deb: BinaryIO, path: str, destination: Path) -> None:
    """Unpack one file, and stop there."""
    with _part(deb, "data.tar") as data:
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
        os.fchmod(file.fileno(), 0o755 if member.mode & 0o111 else 0o644)
    os.utime(destination, (member.mtime, member.mtime))  # Bytecode is checked against this.


@contextmanager
def _part(deb: BinaryIO, stem: str) -> Iterator[tarfile.TarFile]:
    deb.seek(0)
    try:
        members = ArFile(fileobj=deb).getmembers()
    except (ArError, OSError, ValueError) as error:
        raise HostError(f"not a Debian package: {error}") from None
    found = {member.name: cast(BinaryIO, member) for member in members}
    try:
        stream: object
        if packed := found.get(f"{stem}.xz"):
            stream = lzma.LZMAFile(packed)
        elif packed := found.get(f"{stem}.gz"):
            stream = gzip.GzipFile(fileobj=packed, mode="rb")
        elif not (stream := found.get(stem)):
            raise HostError(f"it holds {', '.join(found)}, but no {stem}, {stem}.xz or {stem}.gz")
        with tarfile.open(fileobj=cast(BinaryIO, stream), mode="r:") as archive:
            yield archive
    except (tarfile.TarError, lzma.LZMAError, gzip.BadGzipFile, EOFError) as error:
        raise HostError(f"its {stem} is damaged: {error}") from None
