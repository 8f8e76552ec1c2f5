"""A project's environment in the guest, and the warm path to it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from endian import __version__
from endian.qemu import cache
from endian.qemu.container import Launch
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import Image, ensure_image
from endian.qemu.project.pypi.settings import index_variables
from endian.qemu.project.records import read_record, write_record
from endian.qemu.project.survey.changes import Watch, site_folders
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


def prepare(settings: Settings, root: Path, *, twin: bool = False) -> Environment:
    """The environment of the project in `root`; whatever is missing or outdated is built.

    The `twin` has the same package versions for the host's CPU.
    """
    root = root.resolve()
    architecture = host_architecture() if twin else GUEST
    home = cache.store(settings) / "python" / "projects"
    home /= cache.digest(root, sys.prefix, settings.image, architecture)
    given = cache.digest(vars(settings), site_folders(), index_variables(), __version__)
    watch = Watch(settings.cache_dir)

    stamp = read_record(home / "stamp.json") or {}
    fresh = stamp.get("given") == given and watch.unchanged(stamp["trees"], stamp["files"])
    if fresh and Path(stamp["base"]).is_dir():
        image = ensure_image(settings, stamp["packages"], architecture=architecture)
        if image.id == stamp["image"]:
            base, binds = Path(stamp["base"]), list(map(Path, stamp["trees"]))
            return Environment(image=image, base=base, versions=stamp["versions"], binds=binds)

    from endian.qemu.project.provision import provision

    watch.add(site_folders())
    made = provision(settings, root, home, watch, twin=twin)
    write_record(
        home / "stamp.json",
        root=str(root),
        given=None if made.provisional else given,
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
        notes=[line for line in made.notes if line not in stamp.get("notes", ())],
        binds=list(map(Path, watch.trees)),
    )
