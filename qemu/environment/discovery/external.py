"""A project's `[external]` table (PEP 725). The PEP is a draft, so its older forms are read too."""

import re
from collections.abc import Iterator
from pathlib import Path

from endian.qemu.environment.discovery.requirements import parse
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.wants import Kind, SystemNeed
from endian.text import dig, interpreting, read_toml_if_any

_SPECIFIER = re.compile(r"(?:dep:|pkg:|(?=virtual:))([\w.+:/-]+)[^;]*(;.*)?")
# Compilers come with the toolchain, and the others with their own package managers.
_NOT_A_SYSTEM_PACKAGE = re.compile(r"virtual[:/]compiler/|(pypi|cargo|npm|golang)/")
EXTERNAL_TO_BUILD: dict[str, Kind] = {
    "build-requires": "program",
    "host-requires": "external library",
    "build-host-requires": "external library",
}
EXTERNAL_TO_RUN: dict[str, Kind] = {
    "dependencies": "external dependency",
    "optional-dependencies.test": "external dependency",
    "optional-dependencies.tests": "external dependency",
    "dependency-groups.test": "external dependency",
    "dependency-groups.tests": "external dependency",
}


def external_wants(root: Path, target: Target, keys: dict[str, Kind]) -> Iterator[SystemNeed]:
    """Yield what the project's `[external]` table lists under `keys`."""
    path = root / "pyproject.toml"
    toml = read_toml_if_any(path)
    with interpreting(path):
        for key, kind in keys.items():
            for text in dig(toml, f"external.{key}", ()):
                found = _SPECIFIER.fullmatch(text.strip()) if isinstance(text, str) else None
                if not found or _NOT_A_SYSTEM_PACKAGE.match(found[1]):
                    continue
                if target.applies(parse(f"any{found[2] or ''}")):
                    yield SystemNeed(kind, found[1].rpartition("/")[2].lower())
