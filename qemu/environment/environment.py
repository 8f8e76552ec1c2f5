"""A project's environment in the guest, and the warm path to it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from endian import __version__
from endian.qemu import cache
from endian.qemu.container import Launch
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.environment.crossbuild.built import Built
from endian.qemu.environment.crossbuild.inputs import portable_flags
from endian.qemu.environment.guest import missed_imports
from endian.qemu.environment.pypi.locations import index_variables
from endian.qemu.environment.records import missed_folder, read_record, write_record
from endian.qemu.environment.survey.changes import Watch
from endian.qemu.images import Image, cached_image, in_one_state
from endian.qemu.images.bytecode import bytecode_folder
from endian.qemu.interpreter import Interpreter
from endian.settings import Settings

# Raise this when the same inputs would give another environment, so that each is made again.
_RULES = 8


@dataclass(frozen=True, kw_only=True)
class Environment:
    """An image, with the project and its packages laid over it."""

    image: Image
    base: Path
    """The Python user base that holds the packages."""
    versions: Mapping[str, str]
    """The version of each distribution in the guest, by its normalised name."""
    notes: Sequence[str] = ()
    """What differs from the host, in short. It is given once, and again when it changes."""
    all_notes: Sequence[str] = ()
    """All that differs from the host, on every run. This is for `-v`."""
    caveats: Sequence[str] = ()
    """What a green run does not prove. Every run's summary shows these."""
    absent: Mapping[str, str] = field(default_factory=dict)
    """Why each package that was wanted is not there."""
    foreign_plugins: Sequence[str] = ()
    """The guest's pytest plugins that the host lacks."""
    used: Sequence[str] = ()
    """All that native runs were seen to use, as `prepare` was told."""
    binds: Sequence[Path] = field(default=(), repr=False)
    other_versions: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    """For each line about another version, the top-level modules of its package."""
    host_only: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each package that only the host has, the line to show if the guest looks for it."""
    missed_folder: Path | None = field(default=None, repr=False)
    """Here the guest marks each of those packages that it has looked for."""
    since: float = field(default_factory=time.time, repr=False, compare=False)

    def substitutes(self, modules: Iterable[str]) -> list[str]:
        """Return a line for each package that the tests used at another version, or did without.

        `modules` are the top-level names that the tests imported.
        """
        imported = set(modules)
        lines = [line for line, own in self.other_versions.items() if imported.intersection(own)]
        for mark in sorted(self.missed_folder.glob("*")) if self.missed_folder else ():
            if mark.name in self.host_only and mark.stat().st_mtime >= self.since:
                lines.append(self.host_only[mark.name])
        return lines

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


def cached_environment(
    settings: Settings,
    root: Path,
    *,
    twin: bool = False,
    host: Interpreter | None = None,
    used: Iterable[str] = (),
) -> Environment | None:
    """Return what `prepare` last returned, if nothing has changed since. This is quick."""
    root, host = root.resolve(), host or Interpreter.current()
    stamp = _stamp(settings, root, host, twin=twin)
    if stamp.get("given") != _given(settings, host) or not cache.intact(Path(stamp["base"])):
        return None
    of_guest = _stamp(settings, root, host, twin=False) if twin else stamp
    if stamp["python"] != of_guest.get("python", stamp["python"]):
        return None
    known = {*stamp["versions"], *stamp["absent"]}.difference(stamp["unused"]).union(stamp["used"])
    if not known.issuperset(_all_used(settings, root, host, used, twin=twin)):
        return None
    if not Watch(settings.cache_dir, stamp).unchanged():
        return None
    if not all(
        built and built.is_current() for built in map(Built.read, map(Path, stamp["builds"]))
    ):
        return None
    chosen = replace(settings, python=stamp["python"])
    image = cached_image(chosen, stamp["packages"], _architecture(twin), stamp["host_packages"])
    if not image or image.id != stamp["image"]:
        return None
    bytecode = bytecode_folder(image, settings) / stamp["base"].lstrip("/") / "lib"
    if bytecode.exists() and not cache.intact(bytecode):
        return None
    return _environment(settings, image, stamp)


def prepare(
    settings: Settings,
    root: Path,
    *,
    twin: bool = False,
    host: Interpreter | None = None,
    used: Iterable[str] = (),
) -> Environment:
    """The environment of the project in `root`; whatever is missing or outdated is built.

    The `twin` has the same package versions for the host's CPU. `host` is the interpreter whose
    packages the guest should have; by default, this one. `used` names what a native run was seen
    to use: distributions, and the system's `library:FILE` and `program:NAME`. They are brought
    too, now and in later runs.
    """
    root, host = root.resolve(), host or Interpreter.current()
    used = _all_used(settings, root, host, used, twin=twin)
    if environment := cached_environment(settings, root, twin=twin, host=host, used=used):
        return environment
    from endian.qemu.environment.provision import Provisioned, Provisioner, provide_with_best_python

    home, earlier = _home(settings, root, host, twin), _stamp(settings, root, host, twin=twin)
    watch = Watch(settings.cache_dir, earlier)
    watch.add(host.site_folders)
    of_guest = _stamp(settings, root, host, twin=False)

    def provisioner(chosen: Settings) -> Provisioner:
        return Provisioner(chosen, root, host, watch, used)

    def provide() -> Provisioned:
        if settings.python or (twin and "python" in of_guest):
            chosen = replace(settings, python=settings.python or of_guest["python"])
            return provisioner(chosen).provide(home, twin=twin)
        refusals = earlier.get("refusals", {})
        return provide_with_best_python(
            settings, root, host, provisioner, lambda p: p.provide(home, twin=twin), refusals
        )

    made = in_one_state(settings, provide)
    stamp = vars(made) | watch.record
    stamp |= {
        "root": str(root),
        "given": None if made.provisional else _given(settings, host),
        "used": used,
        "packages": made.image.requested,
        "host_packages": made.image.requested_host,
        "image": made.image.id,
        "base": str(made.base),
        "builds": list(map(str, made.builds)),
    }
    write_record(home / "stamp.json", **stamp)
    told = earlier.get("notes", ())
    environment = _environment(settings, made.image, stamp)
    return replace(environment, notes=[line for line in made.notes if line not in told])


def _environment(settings: Settings, image: Image, stamp: dict[str, Any]) -> Environment:
    keys = ("versions", "caveats", "absent", "foreign_plugins", "used", "other_versions")
    stored = {key: stamp[key] for key in (*keys, "all_notes", "host_only")}
    base, binds = Path(stamp["base"]), list(map(Path, stamp["trees"]))
    folder = missed_folder(settings, base.parent)
    return Environment(image=image, base=base, binds=binds, missed_folder=folder, **stored)


def _all_used(
    settings: Settings, root: Path, host: Interpreter, used: Iterable[str], *, twin: bool
) -> list[str]:
    """Add what earlier runs used or missed to `used`. The twin gets only what the guest has."""
    names = {*used, *_stamp(settings, root, host, twin=False).get("used", ())}
    if not twin:
        marks = missed_folder(settings, _home(settings, root, host, twin)).glob("*")
        names.update(mark.name for mark in marks)
    return sorted(names)


def _architecture(twin: bool) -> str:
    return host_architecture() if twin else GUEST


def _home(settings: Settings, root: Path, host: Interpreter, twin: bool) -> Path:
    name = cache.digest(
        root, host.prefix, settings.image + (settings.python or ""), _architecture(twin)
    )
    return cache.store(settings) / "python" / "projects" / name


def _stamp(settings: Settings, root: Path, host: Interpreter, *, twin: bool) -> dict[str, Any]:
    return read_record(_home(settings, root, host, twin) / "stamp.json") or {}


def _given(settings: Settings, host: Interpreter) -> str:
    variables = index_variables(), portable_flags()
    return cache.digest(vars(settings), host.site_folders, variables, __version__, _RULES)
