"""A finished build in the cache, and whether it may still be used."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from endian.qemu import cache
from endian.qemu.environment.crossbuild.inputs import BuildInputs
from endian.qemu.environment.records import read_record, write_record


@dataclass(frozen=True)
class FinishedBuild:
    """A folder with the installed project, the build's log, and what the build read."""

    folder: Path
    recipe: str
    """A digest of all that the build depends on besides its `inputs`."""
    inputs: BuildInputs
    overlay: dict[str, Any]
    libraries: dict[str, str] = field(default_factory=dict)
    """The Debian packages that were inferred for the target, with their versions."""
    missing: list[str] = field(default_factory=list)
    """If the build left a module out, a sentence for each thing that it lacked."""

    @property
    def site(self) -> Path:
        return self.folder / "site"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @classmethod
    def read(cls, folder: Path) -> "FinishedBuild | None":
        """Return the build in `folder`, or None if its record is missing or damaged."""
        if not (record := read_record(folder / "build.json")):
            return None
        inputs = BuildInputs(**record["read"])
        return cls(folder, record["recipe"], inputs, record["overlay"], **record["system"])

    def write(self) -> None:
        write_record(
            self.folder / "build.json",
            recipe=self.recipe,
            read=asdict(self.inputs),
            overlay=self.overlay,
            system={"libraries": self.libraries, "missing": self.missing},
        )

    def is_current(self) -> bool:
        known = dict(self.inputs.states)
        if not (self.inputs.unchanged() and cache.intact(self.folder)):
            return False
        if self.inputs.states != known:
            self.write()  # So that the next run need not hash those files.
        return True
