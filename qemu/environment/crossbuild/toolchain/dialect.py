"""What the host's compiler accepts by default, as flags for the image's GCC.

GCC's "Porting to" pages list the changes: no common symbols from 10, some warnings as errors from
14, C23 from 15 and C++20 from 16.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

# By the year in __STDC_VERSION__ or __cplusplus. Every image's GCC knows these names.
_C = {0: "gnu89", 1999: "gnu99", 2011: "gnu11", 2017: "gnu17", 2020: "gnu2x"}
_CXX = {0: "gnu++98", 2011: "gnu++11", 2014: "gnu++14", 2017: "gnu++17", 2020: "gnu++20"}
_STRICT_GCC, _STRICT_CLANG, _LAST_WITH_COMMON = 14, 16, 9


@dataclass(frozen=True)
class Dialect:
    """A compiler's default rules. A host with no compiler gets the most permissive ones."""

    c: str = "gnu17"
    cxx: str = "gnu++17"
    lenient: bool = True
    """The compiler only warns of an undeclared function, or of a pointer of the wrong type."""
    common: bool = False
    """Several files may define one variable."""

    @classmethod
    def of_host(cls) -> "Dialect":
        c, cxx = _macros("CC", "cc", "c"), _macros("CXX", "c++", "c++")
        if not c:
            return cls()
        gcc, clang = c.get("__GNUC__", 0), c.get("__clang_major__")
        return cls(
            _standard(_C, c.get("__STDC_VERSION__", 0)),
            _standard(_CXX, cxx["__cplusplus"]) if "__cplusplus" in cxx else cls.cxx,
            lenient=clang < _STRICT_CLANG if clang else gcc < _STRICT_GCC,
            common=not clang and gcc <= _LAST_WITH_COMMON,
        )

    def c_flags(self, gcc: int) -> str:
        """Return the flags for C, for the GCC of the major version `gcc`."""
        flags = [f"-std={self.c}"]
        if self.lenient and gcc >= _STRICT_GCC:
            flags.append("-fpermissive")
        if self.common:
            flags.append("-fcommon")
        return " ".join(flags)


def _macros(variable: str, default: str, language: str) -> dict[str, int]:
    try:
        compiler = shlex.split(os.environ.get(variable, "")) or [default]
        command = [*compiler, "-dM", "-E", "-x", language, os.devnull]
        text = subprocess.run(command, capture_output=True, check=False).stdout
    except (OSError, ValueError):
        return {}
    return {name.decode(): int(n) for name, n in re.findall(rb"#define (\w+) (\d+)L?\n", text)}


def _standard(names: dict[int, str], version: int) -> str:
    return names[max(year for year in names if year <= version // 100)]
