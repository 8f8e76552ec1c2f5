"""The table of languages, and the rows of it that one project needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from endian.qemu.debian.suites import CROSS_SUFFIX, GUEST
from endian.qemu.environment.crossbuild.inputs import portable_flags
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext, Setup
from endian.qemu.environment.crossbuild.toolchain.dialect import Dialect
from endian.qemu.environment.crossbuild.toolchain.gcc import c_setup, fortran_setup
from endian.qemu.environment.crossbuild.toolchain.rebuilds import TRACED, traced_setup
from endian.qemu.environment.crossbuild.toolchain.rust import rust_setup
from endian.qemu.environment.discovery.languages import languages_of
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.resolve.plan import PackagePlan

# Build requirements that the toolchain meets. Their s390x wheels would run emulated.
PROVIDED = frozenset({"cmake", "ninja", "patchelf", "puccinialin"})
# These only save time, so a build goes without them if an earlier lock or cache lacks them.
ACCELERATORS = ("ccache", "dash")
# Raise this when the same sources would give another build.
_RULES = 2


@dataclass(frozen=True)
class Language:
    """The compiler of one language, as Debian packages and a function that sets it up."""

    setup: Callable[[BuildContext], Setup]
    tools: tuple[str, ...]
    """Packages for the host's CPU."""
    libraries: tuple[str, ...] = ()
    """Packages for the target's CPU."""
    runtime: tuple[str, ...] = ()
    """What the compiled code needs to run, beyond what any wheel may link to."""
    compilers: tuple[str, ...] = ()
    """The packages of its usual commands. A build that asks for one gets this row instead."""


LANGUAGES = {
    "C": Language(c_setup, (f"g++{CROSS_SUFFIX}",), ("libpython3-dev",), (), ("gcc", "g++")),
    "Fortran": Language(
        fortran_setup,
        (f"gfortran{CROSS_SUFFIX}", "ninja-build"),  # f2py builds with Meson.
        runtime=("libgfortran5",),
        compilers=("gfortran",),
    ),
    "Rust": Language(
        rust_setup, ("cargo",), ("libstd-rust-dev",), compilers=("cargo", "rustc", "rustup")
    ),
}


@dataclass(frozen=True)
class Toolchain:
    """The Debian packages that build one project."""

    languages: tuple[str, ...]
    tools: tuple[str, ...]
    """Programs for the host's CPU."""
    libraries: tuple[str, ...]
    """Packages for the target's CPU."""

    @classmethod
    def for_project(
        cls,
        project: ProjectMetadata,
        target: Target,
        packages: PackagePlan,
        programs: Sequence[str] = (),
    ) -> "Toolchain":
        """Return the toolchain for a build with these Python `packages` and Debian `programs`."""
        written_in = {"C", *languages_of(project)}
        rows = {
            name: row
            for name, row in LANGUAGES.items()
            if name in written_in or set(row.compilers).intersection(programs)
        }
        tools = [name for row in rows.values() for name in row.tools]
        libraries = [name for row in rows.values() for name in row.libraries]
        asked = {requirement.name for requirement in project.build_requires}
        if asked & {"cmake", "scikit-build", "scikit-build-core", "py-build-cmake"}:
            tools += ["cmake", "ninja-build"]
        if asked & {"meson", "meson-python", "ninja", "patchelf"}:
            tools += ["ninja-build", "patchelf"]
        if len(tools) > 1:  # The build needs more than the C compiler.
            libraries.append("pkgconf")
        if "cython" in packages.picks and packages.picks["cython"].source == "wheel":
            tools.append("python3")
        tools += [p for p in programs if not any(p in row.compilers for row in rows.values())]
        if target.architecture != GUEST:
            tools = [name.removesuffix(CROSS_SUFFIX) for name in tools]
        return cls(tuple(rows), tuple(dict.fromkeys([*tools, *ACCELERATORS])), tuple(libraries))

    def setup(self, context: BuildContext) -> Setup:
        whole = Setup()
        parts = [LANGUAGES[name].setup(context) for name in self.languages]
        if context.rebuild == TRACED:
            parts.append(traced_setup(context))
        for part in parts:
            whole.variables |= part.variables
            whole.scripts |= part.scripts
            whole.aliases |= part.aliases
            whole.binds += part.binds
        whole.aliases = {n: path for n, path in whole.aliases.items() if n not in whole.scripts}
        return whole


def toolchain_rules() -> object:
    """What decides a toolchain's output, besides the image."""
    return [_RULES, Dialect.of_host(), portable_flags()]


def runtime_libraries(project: ProjectMetadata) -> list[str]:
    """The packages that the project's languages need where the tests run."""
    written_in = languages_of(project)
    rows = (row for name, row in LANGUAGES.items() if name in written_in)
    return [package for row in rows for package in row.runtime]
