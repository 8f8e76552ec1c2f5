"""A project's environment in the guest: what it holds, and how to run a command in it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from endian.qemu import cache
from endian.qemu.container import Launch
from endian.qemu.environment.guest import missed_imports
from endian.qemu.images import Image


@dataclass(frozen=True, kw_only=True)
class Environment:
    """An image, with the project and its packages laid over it."""

    image: Image
    base: Path
    """The Python user base that holds the packages."""
    versions: Mapping[str, str]
    """The version of each distribution in the guest, by its normalised name."""
    notes: Sequence[str] = ()
    """The main differences from the host. Each is given only by the run in which it is new."""
    all_notes: Sequence[str] = ()
    """All differences from the host, for `-v`."""
    caveats: Sequence[str] = ()
    """What a green run does not prove. Every run's summary shows these."""
    absent: Mapping[str, str] = field(default_factory=dict)
    """For each package that was wanted and is not there, the reason."""
    foreign_plugins: Sequence[str] = ()
    """The guest's pytest plugins that the host lacks."""
    used: Sequence[str] = ()
    """The packages, libraries and programs that runs have been seen to use."""
    is_compiled: bool = False
    """Whether the project, or a neighbour of it, has code that was compiled for the guest."""
    binds: Sequence[Path] = field(default=(), repr=False)
    other_versions: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    """For each line about another version, the top-level modules of its package."""
    host_only: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each package that only the host has, the line to show if the guest looks for it."""
    missed_folder: Path | None = field(default=None, repr=False)
    """Here the guest marks each of those packages that it has looked for."""
    since: float = field(default_factory=time.time, repr=False, compare=False)
    """Marks from before this time are an earlier run's."""

    def substitutes(self, modules: Iterable[str]) -> list[str]:
        """Return a line for each package that the tests used at another version.

        `modules` are the top-level names that the tests imported.
        """
        imported = set(modules)
        return [line for line, own in self.other_versions.items() if imported.intersection(own)]

    def missed(self) -> dict[str, str]:
        """Return the packages that the guest looked for and lacked, each with a message."""
        marks = sorted(self.missed_folder.glob("*")) if self.missed_folder else []
        recent = (mark.name for mark in marks if mark.stat().st_mtime >= self.since)
        return {name: self.host_only[name] for name in recent if name in self.host_only}

    def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> Launch:
        """Describe how a container of `image` runs `argv` in this environment."""
        path = [self.base / "bin"]
        variables = dict(env or {})
        if self.missed_folder:
            with cache.writing(self.missed_folder):
                self.missed_folder.mkdir(parents=True, exist_ok=True)
            variables[missed_imports.FOLDER] = str(self.missed_folder)
        return Launch(argv, cwd, variables, path=path, packages=self.base, binds=self.binds)
