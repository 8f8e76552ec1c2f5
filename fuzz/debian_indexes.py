"""Debian's Release, Packages, Sources and Contents files. The first byte says which."""

import gzip
import lzma
from collections.abc import Iterator

from endian.qemu.debian.catalogue import _condense_contents, _condense_sources
from endian.qemu.debian.index import DebianIndex
from endian.qemu.debian.release import parse_release
from endian.qemu.debian.resolve import closure, parse_depends

RELEASE, PACKAGES, SOURCES, CONTENTS = range(4)


def stanza(name: str, version: str, *fields: str) -> str:
    start = f"Package: {name}\nVersion: {version}\nArchitecture: s390x\nFilename: pool/{name}.deb"
    return "\n".join([start, f"SHA256: {'a' * 64}\nSize: 258", *fields, "", ""])


def seeds() -> Iterator[bytes]:
    release = "Codename: forky\nValid-Until: Sat, 02 Jan 2027 08:00:00 +0100\nAcquire-By-Hash: yes"
    yield bytes([RELEASE]) + f"{release}\nSHA256:\n {'a' * 64} 258 main/Packages.xz\n".encode()
    packages = [
        stanza("a", "1:2.0+dfsg-1", "Depends: b:any (>= 1~), x | v (= 3),\n b", "Pre-Depends: c"),
        stanza("b", "1.0-1"),
        stanza("b", "1.1really1.0-1"),
        stanza("c", "3", "Provides: v (= 3), w"),
    ]
    yield bytes([PACKAGES]) + "".join(packages).encode()
    yield bytes([SOURCES]) + b"Package: a\nBinary: python3-a, b\nBuild-Depends: libz-dev (>= 1)\n"
    yield bytes([CONTENTS]) + b"usr/include/z.h   libdevel/z-dev\nusr/bin/a utils/a,utils/b\n"


def check(data: bytes) -> None:
    kind, content = data[0] % 4 if data else RELEASE, data[1:]
    if kind == RELEASE:
        parse_release(content)
    elif kind == SOURCES:
        list(_condense_sources(lzma.compress(content, preset=0)))
    elif kind == CONTENTS:
        list(_condense_contents(gzip.compress(content, 0)))
    else:
        index = DebianIndex("Packages", "s390x", content)
        chosen = closure(index, index.names()[:1], skip=set())
        for package in chosen:
            assert isinstance(package.upstream_version, str)
            for choices in parse_depends(package.depends):
                assert any(choice.met_by(other) for choice in choices for other in chosen)
