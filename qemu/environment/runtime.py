"""The system packages that tests need as they run: libraries that are loaded, and programs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from endian.qemu.debian.suites import HOSTS
from endian.qemu.elf import library_stem, linked_libraries
from endian.qemu.environment.discovery.external import EXTERNAL_TO_RUN, external_wants
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.host_system import HostLibraries
from endian.qemu.environment.discovery.installed import installed_in
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.tree import is_test
from endian.qemu.environment.discovery.wants import SystemNeed
from endian.qemu.environment.resolve.additions import Additions
from endian.qemu.images import Image
from endian.settings import Settings

_COMPILER_NAMES = {"cc": "gcc", "c++": "g++"}
_COMPILER_NAMES |= {name: name for name in ("ar", "as", "cpp", "g++", "gcc", "ld")}


class RuntimeNeeds:
    """Finds what the project in `root` needs beyond `image`. `prefix` is the host environment's."""

    def __init__(
        self, settings: Settings, image: Image, root: Path, host: HostPackages, prefix: str
    ) -> None:
        self.added = Additions(settings, image.architecture, root, build=False)
        self._image, self._host = image, host
        self._on_host = HostLibraries(prefix)
        self._prefix_libraries = Path(prefix, "lib")

    @property
    def packages(self) -> tuple[list[str], list[str]]:
        """The packages for the target's CPU, and the cross compiler for the host's CPU."""
        if not self.added.programs:
            return self.added.libraries, []
        return [*self.added.libraries, "libpython3-dev"], self.added.programs

    @property
    def aliases(self) -> dict[str, str]:
        """The plain names of the compiler's programs."""
        triplet = HOSTS[self._image.architecture].triplet
        names = _COMPILER_NAMES if self.added.programs else {}
        return {alias: f"/usr/bin/{triplet}-{name}" for alias, name in names.items()}

    def lacking(self, *, guesses: bool) -> list[str]:
        """Describe the unmet needs. A guess that no package meets is left out."""
        return [
            f"the tests {'may lack' if guesses else 'lack'} something: {why}"
            for want, why in self.added.lacking.items()
            if want.guess == guesses and (not guesses or want in self.added.withheld)
        ]

    def add_used(self, used: Iterable[str]) -> None:
        """Add each `library:FILE` and `program:NAME` that a native run used."""
        wants = [
            # A library inside the environment, as conda's OpenBLAS is, serves the host's builds.
            SystemNeed("library" if kind == "library" else "program", name, self._in_prefix(name))
            for kind, _, name in (each.partition(":") for each in used)
            if name
        ]
        self._add(wants, "the native run used {}")

    def add_linked(self, name: str, site: Path, others: Sequence[str]) -> None:
        """Add the libraries that the build in `site` links, unless it or `others` ship them."""
        linked = {library for path in site.rglob("*.so*") for library in linked_libraries(path)}
        wants = [SystemNeed("library", library) for library in sorted(linked)]
        folders = [site, *map(Path, others)]

        def is_shipped(want: SystemNeed) -> bool:
            return any(any(folder.rglob(want.name)) for folder in folders)

        wants = [want for want in wants if not self._has(want) and not is_shipped(want)]
        self._add(wants, f"the build of {name} links {{}}")

    def add_project(self, name: str, root: Path, files: Sequence[str]) -> None:
        here = self._host.packages.get(name)
        shipped = [*files, *(here.files if here else ())]
        name = name or "the project"
        self._add(self._on_host.used_by(root, files, shipped), f"the code of {name} names {{}}")
        declared = list(external_wants(root, Target.of(self._image), EXTERNAL_TO_RUN))
        self._add(declared, f"[external] of {name} names {{}}")

    def add_dependencies(self, folders: Iterable[str]) -> None:
        """Add what the packages in `folders` load. Debian's packages declare that themselves."""
        for name, package in installed_in(folders).items():
            here = self._host.packages.get(name)
            code = (path for path in package.files if path.endswith(".py") and not is_test(path))
            wants = self._on_host.used_by(package.site, code, here.files if here else ())
            self._add(wants, f"the code of {name} names {{}}")

    def _in_prefix(self, library: str) -> bool:
        return any(self._prefix_libraries.glob(f"{library_stem(library)}.so*"))

    def _add(self, wants: list[SystemNeed], why: str) -> None:
        self.added.add([want for want in wants if not self._has(want)], why, self._image.packages)

    def _has(self, want: SystemNeed) -> bool:
        usr = self._image.root / "usr"
        if want.kind == "library":
            name = want.name if want.name.endswith(".so") else f"{library_stem(want.name)}.so.*"
            folder = usr / "lib" / HOSTS[self._image.architecture].triplet
            # glibc is always there, and its bare `.so` files are linker scripts that cannot load.
            glibc = library_stem(name) in ("libc", "libm", "libdl", "librt", "libpthread")
            return glibc or any(folder.glob(name)) or any((usr / "lib").glob(name))
        return any((usr / folder / want.name).exists() for folder in ("bin", "sbin"))
