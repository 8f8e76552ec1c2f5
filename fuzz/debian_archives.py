"""A .deb, the search in its .tar.xz, and the ELF files that it holds. The first byte says which."""

import lzma
import struct
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from endian.qemu.debian.seek import read_sorted_member
from endian.qemu.debian.unpack import extract_member, unpack
from endian.qemu.elf import linked_libraries
from tests.qemu.debian.mirror import ar, deb, tar

DEB, TAR, XZ, ELF = range(4)
MEMBERS = {"bin/a": b"#!a", "usr/bin/b": b"#!b", "usr/bin/c": "b"}
MEMBERS["usr/bin/d"] = {"type": b"1", "linkname": "./usr/bin/b"}


def seeds() -> Iterator[bytes]:
    yield bytes([DEB]) + deb(MEMBERS, b"update-alternatives --install /usr/bin/e e /usr/bin/b 1")
    yield bytes([TAR]) + tar(MEMBERS)[: 7 * 512]
    yield bytes([XZ]) + lzma.compress(tar(MEMBERS), preset=0)
    head = b"\x7fELF\x02\x02" + struct.pack(">26xQ14xHH6x", 64, 40, 2)
    segments = struct.pack(">I4xQQ8xQI4xQQ8xQ", 1, 0, 0, 200, 2, 144, 144, 32)
    yield bytes([ELF]) + head + segments + struct.pack(">qQqQ", 5, 176, 1, 0) + b"libz.so.1\0"


def with_checksums(archive: bytes) -> bytes:
    """Without this, nearly every changed header would be refused unread."""
    data = bytearray(archive)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            data[start + 148 : start + 156] = b" " * 8
            data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
    return bytes(data)


def check(data: bytes) -> None:
    kind, content = data[0] % 4 if data else DEB, data[1:]
    if kind == XZ:
        read_sorted_member(content, "./usr/bin/b")
        return
    with TemporaryDirectory() as name:
        folder = Path(name)
        if kind == ELF:
            (folder / "elf").write_bytes(content)
            linked_libraries(folder / "elf")
            return
        if kind == TAR:
            packed = lzma.compress(with_checksums(content), preset=0)
            content = ar({"control.tar": tar({}), "data.tar.xz": packed})
        found = unpack(content, folder)
        for path in (*found.files, *found.folders, *found.links, *found.alternatives):
            assert not path.startswith("/") and ".." not in path.split("/")
        assert all(file.name.isdecimal() for file in folder.iterdir())
        extract_member(content, "usr/bin/b", folder / "b")
