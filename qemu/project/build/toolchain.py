"""The compilers and build tools for a project. They are the host CPU's, so they run natively."""

from dataclasses import dataclass

from endian.qemu.debian.suites import CROSS_COMPILER, GUEST
from endian.qemu.machine import usable_cores
from endian.qemu.project.resolve.plan import PackagePlan
from endian.qemu.project.survey.metadata import Declared
from endian.qemu.project.survey.target import Target

# Build requirements that the toolchain meets. Their s390x wheels would run emulated.
PROVIDED = frozenset({"cmake", "ninja", "patchelf"})
# A test build is run once, so the compiler's time counts for more than the code's.
_OPTIMISE = "-O1"
_HOSTS_VARIABLES = (
    *("AR", "CFLAGS", "CXXFLAGS", "LD", "LDFLAGS", "LDSHARED", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"),
    *("CMAKE_GENERATOR", "CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "PYTHONPATH"),
)
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
_ALIASES = {"cc": "gcc", "c++": "g++"} | {n: n for n in ("cpp", "g++", "gcc", "gcc-ar", *_BINUTILS)}


@dataclass(frozen=True)
class Toolchain:
    """The Debian packages that build one project."""

    target: Target
    tools: tuple[str, ...]
    """Programs for the host's CPU."""
    libraries: tuple[str, ...]
    """Packages for the target's CPU."""

    @classmethod
    def for_project(cls, project: Declared, target: Target, packages: PackagePlan) -> "Toolchain":
        """`packages` are the Python packages that the build takes."""
        asked = {requirement.name for requirement in project.build_requires}
        tools = [CROSS_COMPILER if target.architecture == GUEST else "g++"]
        libraries = ["libpython3-dev"]
        if asked & {"cmake", "scikit-build", "scikit-build-core", "py-build-cmake"}:
            tools += ["cmake", "ninja-build"]
        if asked & {"meson", "meson-python", "ninja", "patchelf"}:
            tools += ["ninja-build", "patchelf"]
        if len(tools) > 1:
            libraries.append("pkgconf")
        if "cython" in packages.picks and packages.picks["cython"].source == "wheel":
            tools.append("python3")
        return cls(target, tuple(dict.fromkeys(tools)), tuple(libraries))

    def aliases(self) -> dict[str, str]:
        """The plain names that build scripts call the tools by."""
        return {alias: self.program(tool) for alias, tool in _ALIASES.items()}

    def program(self, tool: str) -> str:
        return f"/usr/bin/{self.target.machine}-linux-gnu-{tool}"

    def variables(self) -> dict[str, str | None]:
        """The build's variables. None removes one that describes the host's own toolchain."""
        release = [f"-DCMAKE_{name}_FLAGS_RELEASE={_OPTIMISE}" for name in ("C", "CXX")]
        return {
            **dict.fromkeys(_HOSTS_VARIABLES),
            "CC": self.program("gcc"),
            "CXX": self.program("g++"),
            # Unlike CFLAGS, these are added to Python's own flags.
            "CPPFLAGS": f"{_OPTIMISE} -g0",
            "CMAKE_ARGS": " ".join(release),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(usable_cores()),
        }
