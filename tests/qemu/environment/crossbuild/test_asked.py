"""Reading what a failed build asked for."""

import pytest

from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.discovery.wants import SystemNeed
from tests.qemu.environment.packages import write

SAID = {
    "x.c:2:10: fatal error: a/b.h: No such file or directory": ("header", "a/b.h"),
    "Package 'wave-0.1', required by 'virtual:world', not found": ("pkg-config module", "wave-0.1"),
    "Package wave was not found in the pkg-config search path.": ("pkg-config module", "wave"),
    'meson.build:3:6: ERROR: Dependency "wave" not found, tried': ("pkg-config module", "wave"),
    'a package configuration file provided by\n  "Wave" with': ("CMake package", "Wave"),
    "/usr/bin/ld: cannot find -lwave: No such file": ("library to link", "libwave.so"),
    "error: libwave.so: cannot open shared object file": ("library to link", "libwave.so"),
    "/bin/sh: 1: wave-config: not found": ("program", "wave-config"),
    "error: command 'swig' failed: No such file or directory": ("program", "swig"),
    "FileNotFoundError: [Errno 2] No such file or directory: 'm4'": ("program", "m4"),
    "FileNotFoundError: [Errno 2] No such file or directory: 'README'": None,
    "/bin/sh: 1: clang: not found": None,
}


@pytest.mark.parametrize("line", SAID)
def test_the_output_names_what_is_missing(line, tmp_path):
    found = FailedBuild(line.encode(), ["/usr/bin/m4"], tmp_path).named()
    assert found == ([SystemNeed(*SAID[line])] if SAID[line] else [])


def test_a_look_counts_if_it_was_in_vain_and_seems_to_matter(tmp_path):
    root = write(tmp_path, {"usr/include/python3/found9.h": ""})
    tried = [
        "/usr/include/found9.h",
        "/usr/include/python3/found9.h",
        "/usr/lib/gcc/../../include/wave9.h",
        "/usr/include/idle9.h",
        "/usr/bin/idle9",
        "/usr/bin/ccache",
        "/usr/bin/wave9-config",
        "/usr/share/pkgconfig/wave9-uninstalled.pc",
        "/usr/share/pkgconfig/wave9.pc",
    ]
    assert FailedBuild(b"Please install libwave9. found9 ccache", tried, root).probed() == [
        SystemNeed("header", "wave9.h"),
        SystemNeed("pkg-config module", "wave9"),
        SystemNeed("program", "wave9-config"),
    ]
