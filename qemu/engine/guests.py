"""The s390x guest and its twin for one project, with the workspace in which they run."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from endian.progress import note
from endian.qemu.container import Container, Launch
from endian.qemu.engine.workspace import Workspace
from endian.qemu.environment import Environment, cached_environment, prepare
from endian.qemu.interpreter import Interpreter
from endian.qemu.plugin import header
from endian.qemu.plugin.protocol import Machine
from endian.settings import Settings

# A rebuild of a Debian package for one CPU is no difference.
_REBUILD = re.compile(r"\+b\d+$")


class Description(NamedTuple):
    """What reports say about a guest."""

    suite: str
    python_version: str
    backend: str
    versions: Mapping[str, str] = {}
    debian_versions: Mapping[str, str] = {}
    # Why each package that was wanted is not there.
    absent: Mapping[str, str] = {}
    caveats: Collection[str] = ()

    def header(self) -> list[str]:
        image = f"image {self.suite} (Python {self.python_version}), backend {self.backend}"
        return [f"endian: s390x, big-endian, {image}", *header.libraries(self.versions)]

    def differences(self, twin: "Description") -> Iterator[str]:
        for name in sorted({*self.versions, *twin.versions}):
            ours, theirs = (each.versions.get(name, "missing") for each in (self, twin))
            if ours != theirs:
                yield f"{name} is {theirs} there, but {ours} on s390x"
        for name, version in self.debian_versions.items():
            other = twin.debian_versions.get(name, version)
            if _REBUILD.sub("", other) != _REBUILD.sub("", version):
                yield f"Debian's {name} is {other} there, but {version} on s390x"


class Guest(NamedTuple):
    environment: Environment
    container: Container

    def describe(self) -> Description:
        environment, image = self.environment, self.environment.image
        gap = self.container.native_gap
        return Description(
            image.suite,
            image.python_version,
            self.container.backend.name,
            environment.versions,
            image.packages,
            environment.absent,
            [*environment.caveats, gap] if gap else environment.caveats,
        )


class Guests:
    """Builds each guest on demand. With `in_place`, guests write to the checkout itself."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        host: Interpreter,
        workspace: Workspace,
        *,
        in_place: bool = False,
    ) -> None:
        self.settings, self.host, self.workspace = settings, host, workspace
        self.in_place = in_place
        self.root = root
        self._used: Collection[str] = ()
        self._guests: dict[Machine, Guest] = {}

    def __getitem__(self, machine: Machine) -> Guest:
        """Build whatever the guest lacks, once."""
        if machine not in self._guests:
            twin = machine == "twin"
            found = prepare(self.settings, self.root, twin=twin, host=self.host, used=self._used)
            if not twin and not self.settings.rebuild:
                for line in found.notes:
                    note(line)
            self._guests[machine] = Guest(found, Container(found.image, self.settings))
        return self._guests[machine]

    def is_built(self, machine: Machine) -> bool:
        """Whether the cache has the guest as the project and its packages are now."""
        twin = machine == "twin"
        found = cached_environment(
            self.settings, self.root, twin=twin, host=self.host, used=self._used
        )
        return found is not None

    def add(self, used: Collection[str]) -> None:
        """Give the guests what the native run turned out to use."""
        self._used, known = used, self["s390x"].environment
        if set(used).difference(known.versions, known.absent, known.used):
            self.forget()

    def bring_missed(self) -> list[str]:
        """Give the guests the packages that tests looked for in vain. Return those that came."""
        before = self["s390x"].environment
        missed = before.missed()
        if set(missed).issubset(before.used):
            return []
        self.forget()
        after, container = self["s390x"]
        self._guests["s390x"] = Guest(replace(after, since=before.since), container)
        return [name for name in missed if name in after.versions]

    @contextmanager
    def rebuilt(self, rebuild: str) -> Iterator[None]:
        """Within this context, compile the project in one of the ways of `toolchain.rebuilds`."""
        usual = self.settings, self._guests
        self.settings, self._guests = replace(self.settings, rebuild=rebuild), {}
        try:
            yield
        finally:
            self.settings, self._guests = usual

    def forget(self) -> None:
        self._guests.clear()

    def own_folders(self, user: object) -> dict[str, str]:
        """Return the variables that give the tests of `user` their own HOME and TMPDIR."""
        variables = {} if self.in_place else self.workspace.home.variables(self.settings.env)
        if "TMPDIR" not in self.settings.env:
            variables["TMPDIR"] = str(self.workspace.temporary_folder(user))
        return variables

    def in_workspace(self, container: Container, launch: Launch) -> Launch:
        return launch if self.in_place else in_workspace(self.workspace, container, launch)


def in_workspace(workspace: Workspace, container: Container, launch: Launch) -> Launch:
    """`launch`, changed so that the guest sees the workspace's copy in place of the checkout."""
    backend = container.backend
    if backend.has_root and (backend.name != "proot" or ":" not in str(workspace.copy)):
        replaced = {workspace.checkout: workspace.copy} | {p: p for p in workspace.shared}
        return replace(launch, replaced=replaced, binds=[*launch.binds, workspace.checkout])
    # Nothing can be mounted, so the guest is sent to the copy's own path.
    workspace.link_surroundings()
    inside = re.compile(rf"(?<![\w./-]){re.escape(str(workspace.checkout))}(?![\w.-])")
    shared = tuple(map(str, workspace.shared))

    def moved(text: str) -> str:
        if any(each in text for each in shared):
            return text
        return inside.sub(lambda _: str(workspace.copy), text)

    env = {name: moved(value) for name, value in os.environ.items() if moved(value) != value}
    env["ENDIAN_WORKSPACE"] = f"{workspace.checkout}\n{workspace.copy}"
    return replace(
        launch,
        argv=list(map(moved, launch.argv)),
        cwd=Path(moved(str(launch.cwd or Path.cwd()))),
        env={**{k: v for k, v in env.items() if k not in ("PATH", "PWD")}, **launch.env},
    )
