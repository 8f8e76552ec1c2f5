"""The Python that packages are chosen for: its wheel tags and marker values."""

import re
from dataclasses import dataclass
from functools import cached_property

from packaging import tags
from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from endian.core.errors import MalformedError
from endian.qemu.debian.suites import HOSTS
from endian.qemu.images import Image

# The minor version of the newest manylinux platform that uv knows.
NEWEST_GLIBC = 40
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Target:
    """A Debian suite's Python on one architecture."""

    suite: str
    architecture: str
    python: str
    """The full version, as in 3.11.2."""
    glibc_minor: int

    @classmethod
    def of(cls, image: Image) -> "Target":
        python = re.findall(r"\d+", image.packages[f"python{image.python_version}"])[:3]
        glibc = re.findall(r"\d+", image.packages["libc6"])
        return cls(image.suite, image.architecture, ".".join(python), int(glibc[1]))

    @property
    def machine(self) -> str:
        return HOSTS[self.architecture].machine

    @property
    def python_version(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def for_uv(self) -> list[str]:
        """uv's options for this target."""
        glibc = min(max(self.glibc_minor, 31), NEWEST_GLIBC)
        platform = f"{self.machine}-manylinux_2_{glibc}"
        return [f"--python-version={self.python}", f"--python-platform={platform}"]

    @cached_property
    def tags(self) -> list[tags.Tag]:
        """The wheel tags that this Python accepts, best first."""
        platforms = []
        for minor in range(min(self.glibc_minor, NEWEST_GLIBC), 4, -1):
            platforms.append(f"manylinux_2_{minor}_{self.machine}")
            if minor in _OLD_MANYLINUX:
                platforms.append(f"{_OLD_MANYLINUX[minor]}_{self.machine}")
        platforms.append(f"linux_{self.machine}")
        version = tuple(map(int, self.python_version.split(".")))
        abi = "cp" + self.python_version.replace(".", "")
        return [
            *tags.cpython_tags(version, [abi], platforms),
            *tags.compatible_tags(version, abi, platforms),
        ]

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        """Whether the requirement's marker holds for this target."""
        marker = requirement.marker
        try:
            return marker is None or marker.evaluate({**self._marker_values, "extra": extra})
        except (UndefinedComparison, UndefinedEnvironmentName):
            raise MalformedError(f"{requirement.name} has an invalid marker: {marker}") from None

    def holds(self, marker: str | None) -> bool:
        """Whether a lock's marker may hold. One that depends on extras or groups counts."""
        try:
            return not marker or Marker(marker).evaluate(self._marker_values, "requirement")
        except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, KeyError):
            return True

    @cached_property
    def _marker_values(self) -> dict[str, str]:
        return {
            "implementation_name": "cpython",
            "implementation_version": self.python,
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "python_full_version": self.python,
            "python_version": self.python_version,
        }

    def runs(self, requires_python: str | None) -> bool:
        """Whether this Python meets a package's Requires-Python."""
        try:
            return SpecifierSet(requires_python or "").contains(self.python, prereleases=True)
        except InvalidSpecifier:
            return True
