"""Debian's builds of Python distributions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from endian.qemu.debian.index import DebianIndex
from endian.qemu.debian.resolve import parse_depends

# Debian names a package after its module. These cannot be worked out from the name on the index.
_RENAMED = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "opencv-python": "opencv",
    "opencv-python-headless": "opencv",
    "pillow": "pil",
    "psycopg2-binary": "psycopg2",
    "pynacl": "nacl",
    "pyopenssl": "openssl",
    "python-dateutil": "dateutil",
    "pywavelets": "pywt",
    "pyyaml": "yaml",
    "pyzmq": "zmq",
    "ruamel-yaml": "ruamel.yaml",
    "ruamel-yaml-clib": "ruamel.yaml.clib",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
    "zope-interface": "zope.interface",
}


@dataclass(frozen=True)
class DebianBuild:
    """The Debian package of a distribution."""

    package: str
    version: Version
    compiled: bool


class Debian:
    """A suite's packages, looked up by their Python names."""

    def __init__(self, index: DebianIndex) -> None:
        self._index = index

    def find(self, name: str, modules: Iterable[str] = ()) -> DebianBuild | None:
        """The package of distribution `name`, which is known to hold `modules`."""
        public = [module.lower().replace("_", "-") for module in modules if module[:1] != "_"]
        guesses = [_RENAMED.get(name, name), *(public if len(public) == 1 else ())]
        for candidate in ("cython3",) if name == "cython" else (f"python3-{g}" for g in guesses):
            if package := self._index.get(candidate):
                version = _version(package.upstream_version)
                return DebianBuild(candidate, version, "libc6" in _depends(package.depends))
        return None

    def closure(self, packages: Iterable[str]) -> set[str]:
        """The Python packages that come along with `packages`."""
        found, due = set(), list(packages)
        while due:
            name = due.pop()
            if name not in found and (package := self._index.get(name)):
                found.add(name)
                due += [more for more in _depends(package.depends) if more.startswith("python3-")]
        return found


def _depends(field: str) -> list[str]:
    return [alternatives[0].name for alternatives in parse_depends(field)]


def _version(upstream: str) -> Version:
    try:
        return Version(upstream.replace("~", "").partition("+")[0])
    except InvalidVersion:
        digits = re.match(r"\d+(\.\d+)*", upstream)
        return Version(digits[0] if digits else "0")
