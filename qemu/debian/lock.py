"""Locks: the exact packages and hashes that builds must use, as JSON with a package a line."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.qemu.debian.index import Package
from endian.qemu.debian.suites import ALIASES
from endian.settings import Settings

LOCK_VERSION = 1

_NAME = r"[a-z0-9][a-z0-9+.-]*"
_RELATIONS = r"[A-Za-z0-9+.~:()<=>|, -]*"
# These fields end up in addresses and paths, so each must match Debian's own grammar.
_TEXT_FIELDS = {
    "name": _NAME,
    "version": r"(\d{1,9}:)?[A-Za-z0-9][A-Za-z0-9.+~-]{0,200}",
    "architecture": _NAME,
    "filename": r"(\w[\w.+~:%-]*/)*\w[\w.+~:%-]*",
    "sha256": r"[0-9a-f]{64}",
    "depends": _RELATIONS,
    "provides": _RELATIONS,
}
_REMEDY = "run `endian image lock` to write it again"


@dataclass(frozen=True)
class Lock:
    suite: str
    packages: Mapping[str, Sequence[Package]]  # By the architecture of the index they came from.
    date: datetime | None = None  # That index's date, if the lock records it.


def format_lock(lock: Lock) -> bytes:
    sections = []
    for architecture, packages in sorted(lock.packages.items()):
        ordered = sorted(packages, key=lambda package: (package.name, package.version))
        lines = ",\n".join(f"      {json.dumps(asdict(package))}" for package in ordered)
        sections.append(f'    "{architecture}": [\n{lines}\n    ]')
    body = ",\n".join(sections)
    head = f'  "endian-lock": {LOCK_VERSION},\n  "suite": "{lock.suite}",'
    if lock.date:
        head += f'\n  "date": "{lock.date.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",'
    return f'{{\n{head}\n  "packages": {{\n{body}\n  }}\n}}\n'.encode()


def parse_lock(content: bytes) -> Lock:
    """Parse a lock. Whatever the bytes are, the only exception is an `EndianError`."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        conflict = b"\n<<<<<<< " in content
        reason = "it holds a merge conflict" if conflict else f"it is not JSON ({error})"
        raise MalformedError(f"not a lock: {reason}; {_REMEDY}") from None
    version = document.get("endian-lock") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise MalformedError(f'not a lock: it has no "endian-lock" version; {_REMEDY}')
    if version > LOCK_VERSION:
        raise UnsupportedError(
            f"this lock has version {version}, and this endian reads up to {LOCK_VERSION}; "
            "upgrade endian"
        )
    sections = document.get("packages")
    if not isinstance(sections, dict) or not all(isinstance(s, list) for s in sections.values()):
        raise MalformedError(f'"packages" must hold a list for each architecture; {_REMEDY}')
    packages = {
        _text("architecture", name, _NAME): tuple(map(_package, entries))
        for name, entries in sections.items()
    }
    return Lock(_text("suite", document.get("suite"), _NAME), packages, _date(document))


def read_lock(settings: Settings) -> bytes:
    """Return the lock file's content, which is empty if no lock is set."""
    try:
        return settings.lock.read_bytes() if settings.lock else b""
    except OSError as error:
        raise MalformedError(
            f"cannot read the lock {settings.lock}: {error.strerror}; "
            "`endian image lock` writes one"
        ) from None


def followed_lock(settings: Settings) -> Lock | None:
    if settings.lock is None:
        return None
    content = read_lock(settings)
    with located(str(settings.lock)):
        lock = parse_lock(content)
        if lock.suite != settings.image and settings.image not in ALIASES:
            raise MalformedError(
                f"it locks {lock.suite}, but the image is {settings.image}; "
                "choose that image, or set ENDIAN_LOCK to another lock or to none"
            )
    return lock


def _date(document: dict[str, Any]) -> datetime | None:
    if "date" not in document:
        return None
    text = _text("date", document["date"], r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise MalformedError(f"{text!r} is not a valid date; {_REMEDY}") from None


def _package(entry: Any) -> Package:
    if not isinstance(entry, dict):
        raise MalformedError(f"each package must be an object; {_REMEDY}")
    with located(f"package {_text('name', entry.get('name'), _NAME)[:80]}"):
        texts = {key: _text(key, entry.get(key), form) for key, form in _TEXT_FIELDS.items()}
        if type(size := entry.get("size")) is not int or not 0 < size < 1 << 40:
            raise MalformedError(f"size must be a count of bytes; {_REMEDY}")
    return Package(size=size, **texts)


def _text(key: str, value: Any, form: str) -> str:
    if not isinstance(value, str):
        raise MalformedError(f"{key} is missing, or is not a string; {_REMEDY}")
    if not re.fullmatch(form, value, re.ASCII):
        raise MalformedError(f"{value[:80]!r} is not a valid {key}; {_REMEDY}")
    return value
