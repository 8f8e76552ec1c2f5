"""What a native run is seen to use of the system."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.endian("little")

SCRIPT = """
import ctypes, ctypes.util, pathlib, subprocess, sys, types
from endian.qemu.pytest_runs.native.system import SystemUsage
usage = SystemUsage(types.SimpleNamespace(rootpath=pathlib.Path("/nowhere"), add_cleanup=id))
import sqlite3
ctypes.util.find_library("absent9")
ctypes.CDLL("libanl.so.1")
subprocess.run([sys.executable, "-c", ""])
subprocess.run("true | cat; absent9", shell=True, capture_output=True)
subprocess.run([pathlib.Path("/bin/sh"), "-c", ""])
print(*sorted(usage.here()))
"""


def test_loaded_libraries_and_started_programs_are_seen_and_linked_ones_are_not():
    seen = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert seen == ["library:libanl.so.1", "program:cat", "program:sh", "program:true"]
