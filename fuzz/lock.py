"""Image locks. What parses must be written back as the same lock."""

from collections.abc import Iterator

from endian.qemu.debian.index import Package
from endian.qemu.debian.lock import Lock, format_lock, parse_lock


def seeds() -> Iterator[bytes]:
    packages = [
        Package("libc6", "2.36-9", "s390x", "pool/main/g/glibc/libc6.deb", "0" * 64, 258),
        Package("a", "1:1~b+c", "all", "a.deb", "f" * 64, 1, "libc6 (>= 2) | b:any", "c (= 1)"),
    ]
    text = format_lock(Lock("forky", {"s390x": packages, "amd64": []}))
    yield from (
        text,
        text.decode().encode("utf-16"),
        b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    )


def check(data: bytes) -> None:
    lock = parse_lock(data)
    again = parse_lock(format_lock(lock))
    assert again.suite == lock.suite
    for architecture, packages in lock.packages.items():
        assert set(again.packages[architecture]) == set(packages)
        assert not any(".." in package.filename.split("/") for package in packages)
