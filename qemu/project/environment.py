"""A project's environment in the guest, and the warm path to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from endian import __version__
from endian.qemu import cache
from endian.qemu.container import Launch
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import Image, ensure_image
from endian.qemu.interpreter import Interpreter
from endian.qemu.project.pypi.settings import index_variables
from endian.qemu.project.records import read_record, write_record
from endian.qemu.project.survey.changes import Watch
from endian.qemu.project.userbase import user_base_variables
from endian.qemu.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Environment:
    """An image, with the project and its packages laid over it."""

    image: Image
    base: Path
    """The Python user base that holds the packages."""
    versions: Mapping[str, str]
    """The version of each distribution in the guest, by its normalised name."""
    notes: Sequence[str] = ()
    """What differs from the host. It is given once, and again when it changes."""
    binds: Sequence[Path] = field(default=(), repr=False)

    def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> Launch:
        """What to give a container of `image`, to run `argv` in this environment."""
        variables = {**user_base_variables(self.base), **(env or {})}
        return Launch(argv, cwd, variables, path=[self.base / "bin"], binds=self.binds)


def cached_environment(
    settings: Settings, root: Path, *, twin: bool = False, host: Interpreter | None = None
) -> Environment | None:
    """What `prepare` last gave, if nothing has changed since. This imports and fetches little."""
    root, host = root.resolve(), host or Interpreter.current()
    stamp = read_record(_home(settings, root, host, twin) / "stamp.json") or {}
    if stamp.get("given") != _given(settings, host) or not Path(stamp["base"]).is_dir():
        return None
    if not Watch(settings.cache_dir).unchanged(stamp["trees"], stamp["files"]):
        return None
    image = ensure_image(settings, stamp["packages"], architecture=_architecture(twin))
    if image.id != stamp["image"]:
        return None
    base, binds = Path(stamp["base"]), list(map(Path, stamp["trees"]))
    return Environment(image=image, base=base, versions=stamp["versions"], binds=binds)


def prepare(
    settings: Settings, root: Path, *, twin: bool = False, host: Interpreter | None = None
) -> Environment:
    """The environment of the project in `root`; whatever is missing or outdated is built.

    The `twin` has the same package versions for the host's CPU. `host` is the interpreter whose
    packages the guest should have; by default, this one.
    """
    root, host = root.resolve(), host or Interpreter.current()
    if environment := cached_environment(settings, root, twin=twin, host=host):
        return environment
    from endian.qemu.project.provision import provision

    home = _home(settings, root, host, twin)
    told = (read_record(home / "stamp.json") or {}).get("notes", ())
    watch = Watch(settings.cache_dir)
    watch.add(host.site_folders)
    made = provision(settings, root, host, home, watch, twin=twin)
    write_record(
        home / "stamp.json",
        root=str(root),
        given=None if made.provisional else _given(settings, host),
        trees=watch.trees,
        files=watch.files,
        packages=made.image.requested,
        image=made.image.id,
        base=str(made.base),
        versions=made.versions,
        notes=made.notes,
    )
    return Environment(
        image=made.image,
        base=made.base,
        versions=made.versions,
        notes=[line for line in made.notes if line not in told],
        binds=list(map(Path, watch.trees)),
    )


def _architecture(twin: bool) -> str:
    return host_architecture() if twin else GUEST


def _home(settings: Settings, root: Path, host: Interpreter, twin: bool) -> Path:
    name = cache.digest(root, host.prefix, settings.image, _architecture(twin))
    return cache.store(settings) / "python" / "projects" / name


def _given(settings: Settings, host: Interpreter) -> str:
    return cache.digest(vars(settings), host.site_folders, index_variables(), __version__)
