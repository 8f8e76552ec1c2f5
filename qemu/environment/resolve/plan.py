"""A plan: which version of each package the guest gets, and from where."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from endian.qemu.environment.pypi.links import Link

Source = Literal["local", "host", "debian", "wheel", "source"]


@dataclass(frozen=True)
class Pick:
    """A version of a package, with the source that supplies it."""

    name: str
    version: str
    source: Source
    debian_package: str | None = None
    link: Link | None = None
    long_build: bool = False


@dataclass
class PackagePlan:
    """Packages that meet each other's requirements."""

    picks: dict[str, Pick] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Optional packages that are not available, each with the reason."""
    unused: list[str] = field(default_factory=list)
    """The picks that nothing is known to use."""
    provisional: bool = False
    """An index was out of reach, so the next run should look again for what was left out."""

    def named(self, *sources: Source) -> list[Pick]:
        return [pick for _, pick in sorted(self.picks.items()) if pick.source in sources]

    @property
    def debian_packages(self) -> list[str]:
        return [pick.debian_package for pick in self.named("debian") if pick.debian_package]

    @property
    def abi(self) -> dict[str, Pick]:
        """The picks that builds must use, so that a module is built for the NumPy it runs with."""
        return {name: pick for name, pick in self.picks.items() if name == "numpy"}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "PackagePlan":
        picks = {
            name: Pick(**{**pick, "link": Link(**pick["link"]) if pick["link"] else None})
            for name, pick in data["picks"].items()
        }
        return cls(picks, data["left_out"], data["unused"])
