"""The input and the result of setting up a language's compiler for one build."""

from dataclasses import dataclass, field
from pathlib import Path

from endian.qemu.debian.suites import HOSTS
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.target import Target
from endian.qemu.images import Image


@dataclass(frozen=True)
class BuildContext:
    """Where a project is built."""

    project: ProjectMetadata
    target: Target
    image: Image
    work: Path
    """This build's own folder."""
    scratch: Path
    """For what compilers keep from one build to the next."""
    rebuild: str = ""
    """One of the other ways to compile, from the module `rebuilds`."""

    @property
    def triplet(self) -> str:
        return HOSTS[self.target.architecture].triplet

    def program(self, tool: str) -> str:
        """The path of one of GCC's programs or of the binutils."""
        return f"/usr/bin/{self.triplet}-{tool}"

    def version(self, package: str) -> str:
        """Debian's version of a package for the host's CPU; empty if the image lacks it."""
        return (self.image.host_packages or self.image.packages).get(package, "")

    @property
    def gcc_version(self) -> str:
        return self.version(f"gcc-{self.triplet}") or self.version("gcc")

    def script(self, text: str) -> str:
        """A shell script, for the host CPU's shell if the image has it."""
        return f"#!{self.image.host_program('dash')}\n{text}"


@dataclass
class Setup:
    """What makes a build use a compiler."""

    variables: dict[str, str | None] = field(default_factory=dict)
    """None removes one that describes the host's own toolchain."""
    scripts: dict[str, str] = field(default_factory=dict)
    """Programs that come first on PATH, with their text."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Further programs on PATH, each with the program that it links to."""
    binds: list[Path] = field(default_factory=list)
