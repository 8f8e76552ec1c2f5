"""C, C++ and Fortran: GCC, behind scripts that any build system finds in its place."""

import os
import re

from endian.qemu.cache import digest
from endian.qemu.environment.crossbuild.inputs import portable_flags
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext, Setup
from endian.qemu.environment.crossbuild.toolchain.dialect import Dialect
from endian.qemu.environment.crossbuild.toolchain.rebuilds import FLAGS, compile_command
from endian.qemu.machine import usable_cores

# Resolving each header's links is most of the calls that would have to be traced.
_FEWER_CALLS = "-fno-canonical-system-headers"
_CCACHE_SIZE = "1G"
_HOSTS_VARIABLES = (
    *("AR", "CFLAGS", "CXXFLAGS", "LD", "LDFLAGS", "LDSHARED", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"),
    *("CMAKE_GENERATOR", "CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "PYTHONPATH"),
    *("FC", "F77", "F90", "FFLAGS", "FCFLAGS", "CMAKE_ARGS"),
)
_UNWRAPPED = "ar as cpp gcc-ar ld nm objcopy objdump ranlib readelf strip"
# A newer GCC warns of more, so -Werror goes, except from the programs with which Autoconf, CMake,
# Meson and Rust's cc crate test the compiler. The default dialect comes first, so a build's wins.
_WRAPPER = """\
c='{c}' cxx='{cxx}' dialect=${default} probe=
case "$*" in *conftest.*|*cmTC_*|*meson-private/*|*flag_check*) probe=1;; esac
for word do
    shift
    case $word in
        -Werror|-Werror=*|-Werror-*|-pedantic-errors) [ "$probe" ] || continue;;
        *.cc|*.cpp|*.cxx|*.c++|*.C|*.hpp|c++|c++-header|-xc++*) dialect=$cxx;;
    esac
    set -- "$@" "$word"
done
{command}
"""


def c_setup(context: BuildContext) -> Setup:
    dialect = Dialect.of_host()
    gcc = re.search(r"(\d+)\.", context.gcc_version)
    flags = {"c": dialect.c_flags(int(gcc[1]) if gcc else 0), "cxx": f"-std={dialect.cxx}"}
    launcher = "/usr/bin/ccache " if context.version("ccache") else ""
    scripts: dict[str, str] = {}
    for tool, alias, default in (("gcc", "cc", "c"), ("g++", "c++", "cxx")):
        compiler = f"{context.program(tool)} {_FEWER_CALLS}"
        command = compile_command(context, tool, launcher, compiler)
        text = _WRAPPER.format(command=command, default=default, **flags)
        scripts |= dict.fromkeys((tool, alias, f"{context.triplet}-{tool}"), context.script(text))
    users = portable_flags()
    variables: dict[str, str | None] = {
        **dict.fromkeys(_HOSTS_VARIABLES),
        **_ccache(context, digest(context.image.id, scripts)),
        "CC": f"{context.triplet}-gcc",
        "CXX": f"{context.triplet}-g++",
        **users,
        # Debug information only takes time. Unlike CFLAGS, these are added to Python's own flags.
        "CPPFLAGS": f"{users.get('CPPFLAGS', '')} -g0".lstrip(),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(usable_cores()),
    }
    return Setup(variables, scripts, {name: context.program(name) for name in _UNWRAPPED.split()})


def fortran_setup(context: BuildContext) -> Setup:
    command = f'exec {context.program("gfortran")} "$@"'
    if context.rebuild == "unfused":
        command += f" {FLAGS[context.rebuild]}"
    text = _WRAPPER.format(command=command, default="c", c="", cxx="")
    names = ("gfortran", "f77", "f95", f"{context.triplet}-gfortran")
    variables: dict[str, str | None] = dict.fromkeys(("FC", "F77", "F90"), "gfortran")
    return Setup(variables, dict.fromkeys(names, context.script(text)))


def _ccache(context: BuildContext, compiler: str) -> dict[str, str | None]:
    return {
        **dict.fromkeys(name for name in os.environ if name.startswith("CCACHE_")),
        # So the preprocessor always runs, and is seen to open or to miss each header.
        "CCACHE_NODIRECT": "1",
        "CCACHE_NOINODECACHE": "1",
        "CCACHE_CONFIGPATH": os.devnull,
        "CCACHE_DIR": str(context.scratch / "ccache"),
        "CCACHE_MAXSIZE": _CCACHE_SIZE,
        "CCACHE_TEMPDIR": str(context.work / "tmp"),
        "CCACHE_COMPILERCHECK": f"string:{compiler}",
        # Meson and CMake build in a folder with a new name each time.
        "CCACHE_BASEDIR": str(context.work),
        "CCACHE_NOHASHDIR": "1",
    }
