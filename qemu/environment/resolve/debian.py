"""Debian's builds of Python distributions."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from endian.core.errors import HostError
from endian.qemu.debian.index import DebianIndex, Package
from endian.qemu.debian.resolve import closure, parse_depends

# Debian names a package after its module. These cannot be worked out from the name on the index.
_RENAMED = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "opencv-python": "opencv",
    "pillow": "pil",
    "pycryptodomex": "pycryptodome",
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
# Other builds of the same code, published under a second name.
_VARIANT = re.compile(r"-(binary|headless|cpu)$")
_MODULE = re.compile(r"usr/lib/python3/dist-packages/([^/.]+)")
_METADATA = re.compile(r"usr/lib/python3/dist-packages/([^/-]+)[^/]*\.(?:dist|egg)-info(?=/|$)")


class HeldDistribution(Distribution):
    """The metadata that a Debian package holds."""

    def __init__(self, files: Mapping[str, Path], folder: str) -> None:
        self._files, self._folder = files, folder

    def read_text(self, filename: str) -> str | None:
        path = self._files.get(f"{self._folder}/{filename}".rstrip("/"))
        return path.read_text("utf-8") if path else None

    def locate_file(self, path: Any) -> Path:
        return self._files[str(path)]


@dataclass(frozen=True)
class DebianBuild:
    """A Debian package whose name suggests a distribution."""

    package: str
    version: Version
    compiled: bool


class Debian:
    """Finds a suite's packages by their Python names. `unpack` returns a package's files."""

    def __init__(
        self,
        index: DebianIndex,
        unpack: Callable[[Package], Mapping[str, Path]],
        python: str | None = None,
    ) -> None:
        """`python` is the guest's version, where that is not the suite's default."""
        self._index = index
        self._python = Package("python3", python, "", "", "", 0) if python else None
        self._files = cache(lambda name: unpack(index.versions(name)[0]))
        self.offers = cache(self._offers)

    def candidates(self, name: str, modules: Iterable[str] = ()) -> Iterator[DebianBuild]:
        """Yield the packages whose names suggest the distribution `name` or its `modules`."""
        name = _VARIANT.sub("", name)
        public = [module.lower().replace("_", "-") for module in modules if module[:1] != "_"]
        guesses = [_RENAMED.get(name, name), *(public if len(public) == 1 else ())]
        guesses.append(re.sub(r"^(python-|py-?)", "", name))
        names = ["cython3"] if name == "cython" else [f"python3-{guess}" for guess in guesses]
        for package in filter(None, map(self._index.get, dict.fromkeys(names))):
            if self.offers(package.name):
                compiled = "libc6" in _depends(package.depends)
                yield DebianBuild(package.name, _version(package.upstream_version), compiled)

    def holds(self, build: DebianBuild, name: str, modules: Iterable[str] = ()) -> bool:
        """Whether `build` really is the distribution `name`. This downloads the package."""
        files = self._files(build.package)
        tops = {module.partition(".")[0] for module in modules}
        if tops and tops.isdisjoint(match[1] for match in map(_MODULE.match, files) if match):
            return False
        if self.metadata(build.package, name):
            return True
        # Some are built with no metadata. Then a loose guess at the name is not enough.
        name = _VARIANT.sub("", name)
        named = build.package == f"python3-{_RENAMED.get(name, name)}"
        return not any(map(_METADATA.match, files)) and (named or bool(tops))

    def metadata(self, package: str, name: str) -> HeldDistribution | None:
        files, name = self._files(package), _VARIANT.sub("", name)
        names = {name, "opencv"} if name == "opencv-python" else {name}
        for match in filter(None, map(_METADATA.match, files)):
            if canonicalize_name(match[1]) in names:
                return HeldDistribution(files, match[0])
        return None

    def closure(self, packages: Iterable[str]) -> set[str]:
        """Return `packages` and the Python packages that they depend on."""
        found, due = set(), list(packages)
        while due:
            name = due.pop()
            if name not in found and (package := self._index.get(name)):
                found.add(name)
                due += [more for more in _depends(package.depends) if more.startswith("python3-")]
        return found

    def _offers(self, package: str) -> bool:
        """Whether a package can be installed, and is built for the guest's Python."""
        try:
            needed = closure(self._index, [package])
        except HostError:
            return False
        compiled = (each for each in needed if each.architecture != "all")
        bounds = (first for each in compiled for first, *_ in parse_depends(each.depends))
        python = self._python
        return not python or all(b.met_by(python) for b in bounds if b.name == "python3")


def _depends(field: str) -> list[str]:
    return [alternatives[0].name for alternatives in parse_depends(field)]


def _version(upstream: str) -> Version:
    try:
        return Version(upstream.replace("~", "").partition("+")[0])
    except InvalidVersion:
        digits = re.match(r"\d+(\.\d+)*", upstream)
        return Version(digits[0] if digits else "0")
