"""Prepares a project's environment, or takes it from the cache if nothing has changed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from endian import __version__
from endian.qemu import cache
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.environment.crossbuild.built import FinishedBuild
from endian.qemu.environment.crossbuild.inputs import portable_flags
from endian.qemu.environment.discovery.changes import InputStates
from endian.qemu.environment.environment import Environment
from endian.qemu.environment.pypi.locations import index_variables
from endian.qemu.environment.records import missed_folder, read_record, write_record
from endian.qemu.images import cached_image, in_one_state
from endian.qemu.images.bytecode import bytecode_folder
from endian.qemu.interpreter import Interpreter
from endian.settings import Settings

# Raise this when the same inputs would give another environment, so that each is made again.
_RULES = 11
# These fields of an `Environment` are stored as they are.
_STORED = (
    *("versions", "all_notes", "caveats", "absent", "foreign_plugins", "used", "is_compiled"),
    *("other_versions", "host_only"),
)


def prepare(
    settings: Settings,
    root: Path,
    *,
    twin: bool = False,
    host: Interpreter | None = None,
    used: Iterable[str] = (),
) -> Environment:
    """Return the environment of the project in `root`, building whatever is missing or outdated.

    The `twin` has the same package versions for the host's CPU. `host` is the interpreter whose
    packages the guest should have, and is this one by default. `used` names what a native run was
    seen to use: distributions, and the system's `library:FILE` and `program:NAME`. They are
    brought too, now and in later runs.
    """
    request = _Request(settings, root.resolve(), host or Interpreter.current(), twin, tuple(used))
    return request.cached() or request.provide()


def cached_environment(
    settings: Settings,
    root: Path,
    *,
    twin: bool = False,
    host: Interpreter | None = None,
    used: Iterable[str] = (),
) -> Environment | None:
    """Return what `prepare` last returned, if nothing has changed since. This is quick."""
    request = _Request(settings, root.resolve(), host or Interpreter.current(), twin, tuple(used))
    return request.cached()


@dataclass(frozen=True)
class _Request:
    settings: Settings
    root: Path
    host: Interpreter
    twin: bool
    newly_used: tuple[str, ...]

    @property
    def architecture(self) -> str:
        return host_architecture() if self.twin else GUEST

    @cached_property
    def folder(self) -> Path:
        """The folder of this environment in the cache."""
        variant = self.settings.image, self.settings.python, self.settings.rebuild
        name = cache.digest(self.root, self.host.prefix, variant, self.architecture)
        return cache.store(self.settings) / "python" / "projects" / name

    @cached_property
    def stamp(self) -> dict[str, Any]:
        """The record of the environment that was made last, with its inputs."""
        return read_record(self.folder / "stamp.json") or {}

    @property
    def is_main(self) -> bool:
        """Whether this is the usual s390x guest, which the twin and all rebuilds follow."""
        return not (self.twin or self.settings.rebuild)

    @cached_property
    def guest_stamp(self) -> dict[str, Any]:
        """The stamp of that main guest."""
        usual = replace(self.settings, rebuild="")
        return self.stamp if self.is_main else replace(self, twin=False, settings=usual).stamp

    @cached_property
    def used(self) -> list[str]:
        """The names that this run and earlier ones used, or that the guest failed to import."""
        names = {*self.newly_used, *self.guest_stamp.get("used", ())}
        if self.is_main:
            names.update(mark.name for mark in missed_folder(self.settings, self.folder).glob("*"))
        return sorted(names)

    @property
    def key(self) -> str:
        """A digest of the inputs that are not files."""
        variables = index_variables(), portable_flags()
        sites = self.host.site_folders
        return cache.digest(vars(self.settings), sites, variables, __version__, _RULES)

    def cached(self) -> Environment | None:
        settings, stamp = self.settings, self.stamp
        if stamp.get("key") != self.key or not cache.intact(base := Path(stamp["base"])):
            return None
        if stamp["python"] != self.guest_stamp.get("python", stamp["python"]):
            return None
        known = {*stamp["versions"], *stamp["absent"]}.difference(stamp["unused"])
        if not known.union(stamp["used"]).issuperset(self.used):
            return None
        if not InputStates(settings.cache_dir, stamp).unchanged():
            return None
        builds = (FinishedBuild.read(Path(folder)) for folder in stamp["builds"])
        if not all(built and built.is_current() for built in builds):
            return None
        chosen = replace(settings, python=stamp["python"])
        image = cached_image(chosen, stamp["packages"], self.architecture, stamp["host_packages"])
        if not image or image.id != stamp["image"]:
            return None
        bytecode = bytecode_folder(image, settings) / base.relative_to("/") / "lib"
        if bytecode.exists() and not cache.intact(bytecode):
            return None
        return Environment(
            image=image,
            base=base,
            binds=list(map(Path, stamp["trees"])),
            missed_folder=missed_folder(settings, self.folder),
            **{name: stamp[name] for name in _STORED},
        )

    def provide(self) -> Environment:
        from endian.qemu.environment.provision import Provisioned, Provisioner
        from endian.qemu.environment.pythons import PythonChoice

        settings, inputs = self.settings, InputStates(self.settings.cache_dir, self.stamp)
        inputs.add(self.host.site_folders)

        def provisioner(python: str | None) -> Provisioner:
            chosen = replace(settings, python=python)
            return Provisioner(chosen, self.root, self.host, inputs, self.used)

        def provide(python: str | None) -> Provisioned:
            return provisioner(python).provide(self.folder, twin=self.twin)

        def attempt() -> Provisioned:
            if settings.python or (self.guest_stamp and not self.is_main):
                return provide(settings.python or self.guest_stamp["python"])
            choice = PythonChoice(settings, self.root, self.host, self.stamp.get("refusals", {}))
            return choice.provide(lambda python: provisioner(python).plan(), provide)

        made = in_one_state(settings, attempt)
        environment, image = made.environment, made.environment.image
        write_record(
            self.folder / "stamp.json",
            key=None if made.provisional else self.key,
            root=str(self.root),
            base=str(environment.base),
            image=image.id,
            packages=image.requested,
            host_packages=image.requested_host,
            python=made.python,
            refusals=made.refusals,
            unused=made.unused,
            builds=list(map(str, made.builds)),
            notes=environment.notes,
            **{name: getattr(environment, name) for name in _STORED},
            **inputs.record,
        )
        told = self.stamp.get("notes", ())
        return replace(environment, notes=[line for line in environment.notes if line not in told])
