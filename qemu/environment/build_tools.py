"""Compilers and build tools in a guest, for C, C++ and Rust projects and for `endian run`.

The tools are the host CPU's, so they run at native speed. All else in the guest is the target's, so
a build sees a native s390x machine, and can run what it has compiled.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.debian.archive import package_index
from endian.qemu.debian.catalogue import SuiteCatalogue
from endian.qemu.debian.suites import CROSS_SUFFIX, GUEST, RUNTIME_LIBRARIES, host_architecture
from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.crossbuild.toolchain import rebuilds
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext
from endian.qemu.environment.crossbuild.toolchain.table import ACCELERATORS, LANGUAGES, Toolchain
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.wants import SystemNeed
from endian.qemu.environment.resolve.additions import Additions
from endian.qemu.environment.resolve.holders import PackageFinder
from endian.qemu.images import Image, ensure_image
from endian.settings import Settings

# For each tool: the host CPU's packages, and the target's. Meson takes the machine that runs it
# for the one that it builds for, so it has to be emulated.
_TOOLS: dict[str, tuple[list[str], list[str]]] = {
    "cc": (["make"], []),
    "cmake": (["cmake", "ninja-build"], []),
    "meson": (["ninja-build"], ["meson"]),
    "configure": (["bash", "coreutils", "grep", "sed"], []),
    "autoreconf": (["m4"], ["autoconf", "automake", "libtool"]),
    "gfortran": ([], []),
    "cargo": ([], []),
}
# configure and libtool start thousands of these. None of them depends on the CPU, as `od` does.
_SHELL_HELPERS = "basename cat chmod cp dirname expr grep ln ls mkdir mv rm rmdir sed sort touch tr"
_LANGUAGE_OF = {"cc": "C", "gfortran": "Fortran", "cargo": "Rust"}
# The words of a command that call for each tool.
_COMMANDS = {
    "cc": r"cc|gcc|c\+\+|g\+\+|make",
    "configure": "configure",
    "cmake": "cmake|ctest|ninja",
    "meson": "meson",
    "autoreconf": r"autoreconf|autoconf|automake|autogen\.sh",
    "gfortran": "gfortran",
    "cargo": "cargo|rustc",
}
_FILES = {"CMakeLists.txt": "cmake", "meson.build": "meson", "Cargo.toml": "cargo"}
_FILES |= {"configure": "configure", "configure.ac": "autoreconf"}
_FORTRAN = re.compile(
    r"(project|enable_language|add_languages|AC_PROG_F)[^)]*fortran|AC_PROG_F", re.I
)


def tools_for(argv: Sequence[str], project: Path | None) -> set[str]:
    """Return the tools that a command starts. A shell or a script also gets those of `project`."""
    is_shell = re.fullmatch(r"(.*/)?(env|(ba|da)?sh)", argv[0])
    text = " ".join(argv) if is_shell else argv[0]
    words = [word.rpartition("/")[2] for word in re.split(r"[\s;&|()`'\"]+", text)]
    found = {
        tool for tool, names in _COMMANDS.items() if any(re.fullmatch(names, w) for w in words)
    }
    if project and (found or is_shell or "/" in argv[0]):
        found |= tools_of_project(project)
    return found


def missing_program(container: Container, launch: Launch) -> str | None:
    """If the guest lacks the command, return a sentence that names its Debian package."""
    name, image = launch.argv[0], container.image
    folders = [*launch.path, image.root / "usr/bin", image.root / "usr/sbin"]
    if "/" in name or name == "endian" or "PATH" in container.settings.env:
        return None
    if any(os.path.lexists(folder / name) for folder in folders):
        return None
    holders = PackageFinder(
        package_index(container.settings, GUEST), SuiteCatalogue(container.settings)
    )
    if packages := holders.of(SystemNeed("program", name)):
        package = min(packages, key=len)
        return f"{name} is in Debian's package {package}; add it with --package {package}"
    return None


def tools_of_project(root: Path) -> set[str]:
    """Return the tools that the build files at the top of a project call for."""
    found = {tool for name, tool in _FILES.items() if (root / name).is_file()}
    names = ("CMakeLists.txt", "meson.build", "configure.ac")
    texts = ((root / n).read_text(errors="replace") for n in names if (root / n).is_file())
    return {*found, "gfortran"} if any(map(_FORTRAN.search, texts)) else found


class BuildTools:
    """A guest with `tools` for the project in `root`, and with the packages of the image `base`."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        tools: Collection[str],
        *,
        twin: bool = False,
        base: Image | None = None,
    ) -> None:
        self._settings, self._root, self._tools, self._base = settings, root, {"cc", *tools}, base
        self._architecture = host_architecture() if twin else GUEST
        self._languages = tuple(name for t, name in _LANGUAGE_OF.items() if t in self._tools)
        # The twin gets what the s390x build turned out to need.
        self._added = Additions(settings, GUEST, root, build=True)
        self._added.recall()

    def packages(self) -> tuple[list[str], list[str]]:
        """Debian's packages for the target's CPU, and those for the host's."""
        libraries = ["pkgconf", *RUNTIME_LIBRARIES, *self._added.libraries]
        programs = list(self._added.programs)
        for row in (LANGUAGES[name] for name in self._languages):
            libraries += [*row.libraries, *row.runtime]
            programs += row.tools
        for for_host, for_target in (_TOOLS[name] for name in self._tools):
            libraries += for_target
            programs += for_host
        if self._base:
            libraries += self._base.requested
            programs += self._base.requested_host
        programs += rebuilds.packages(self._settings.rebuild, self._languages)
        return libraries, [*programs, *ACCELERATORS]

    @cached_property
    def image(self) -> Image:
        libraries, programs = self.packages()
        if self._architecture != GUEST:
            programs = [name.removesuffix(CROSS_SUFFIX) for name in programs]
        settings = self._settings
        if self._base and self._base.python_version != ensure_image(settings).python_version:
            settings = replace(settings, python=self._base.python_version)
        return ensure_image(settings, libraries, programs, architecture=self._architecture)

    def version(self, package: str) -> str:
        return (self.image.host_packages or self.image.packages).get(package, "")

    def container(self, *, for_build: bool) -> Container:
        """Return a container with the tools. `for_build` lets it run the host's programs too."""
        container = Container(self.image, self._settings, for_build=for_build)
        if not container.backend.has_root:
            raise HostError(
                "the direct backend cannot run a compiler; "
                "`endian doctor` says what the other backends need of this host"
            )
        return container

    def added_to(self, launch: Launch) -> Launch:
        """Return the same command with the tools on its PATH."""
        folder, variables, binds = self._installed
        ours = {name: value for name, value in variables.items() if name not in self._settings.env}
        return replace(
            launch,
            env={**ours, **launch.env},
            path=[folder, *launch.path],
            binds=[*launch.binds, *binds],
        )

    def widen(self, output: bytes, tried: Iterable[str]) -> bool:
        """Add what a failed build asked for or looked for. Return whether there was anything."""
        asked, image = FailedBuild(output, tried, self.image.root), self.image
        if asked.faulty_source:
            return False
        named = asked.named()
        if b"could not find git" in output or b"Git program not found" in output:
            named.append(SystemNeed("program", "git"))
        present = [*image.packages, *image.host_packages]
        evidence = ((named, "the build asked for {}"), (asked.probed(), "the build looked for {}"))
        if not any(self._added.add(wants, why, present) for wants, why in evidence):
            return False
        self._added.remember()
        vars(self).pop("image", None)
        vars(self).pop("_installed", None)
        return True

    def lacking(self) -> list[str]:
        """Return a sentence for each thing that the build asked for and did not get."""
        return [why for want, why in self._added.lacking.items() if not want.guess]

    @cached_property
    def _installed(self) -> tuple[Path, dict[str, str | None], list[Path]]:
        """The folder of the tools' commands, their variables, and the paths that they need."""
        image, scratch = self.image, cache.scratch(self._settings)
        work = scratch / "build-tools"
        project, rebuild = ProjectMetadata(self._root), self._settings.rebuild
        context = BuildContext(project, Target.of(image), image, work, scratch, rebuild)
        setup = Toolchain(self._languages, (), ()).setup(context)
        aliases = setup.aliases | {"make": image.host_program("make")}
        if self._tools & {"cmake", "meson"}:
            aliases["ninja"] = image.host_program("ninja")
        if "configure" in self._tools:
            aliases |= {name: image.host_program(name) for name in _SHELL_HELPERS.split()}
            setup.variables["CONFIG_SHELL"] = image.host_program("bash")
        if "autoreconf" in self._tools:
            setup.variables["M4"] = image.host_program("m4")

        def fill(folder: Path) -> None:
            for name, program in aliases.items():
                (folder / name).symlink_to(program)
            for name, text in setup.scripts.items():
                (folder / name).write_text(text)
                (folder / name).chmod(0o755)

        variables = setup.variables | {
            # CMake 4 refuses a project that declares a minimum version before 3.5.
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            # Builds here keep their folders, so ccache can skip the preprocessor, and no flag of
            # ours should undo a project's -g.
            "CCACHE_NODIRECT": None,
            "CPPFLAGS": (setup.variables["CPPFLAGS"] or "").removesuffix("-g0").strip() or None,
        }
        folder = cache.publish_sealed(work / cache.digest(aliases, setup.scripts), fill)
        return folder, variables, setup.binds
