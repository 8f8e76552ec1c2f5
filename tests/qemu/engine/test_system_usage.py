"""What a native run is seen to use of the system."""

import pytest

from endian.qemu.engine.usage import of_the_system
from endian.qemu.plugin.protocol import Journal, SessionSpec, Used
from tests.qemu.engine.projects import Project

pytestmark = pytest.mark.endian("little")

SUITE = """
    import ctypes, ctypes.util, pathlib, subprocess, sys
    def test_it():
        import sqlite3
        ctypes.util.find_library("absent9")
        ctypes.CDLL("libanl.so.1")
        subprocess.run([sys.executable, "-c", ""])
        subprocess.run("true | cat; absent9", shell=True, capture_output=True)
        subprocess.run([pathlib.Path("/bin/sh"), "-c", ""])
"""


def test_loaded_libraries_and_started_programs_are_seen_and_linked_ones_are_not(tmp_path):
    journal = Journal.create(tmp_path / "run", SessionSpec("native"))
    Project(tmp_path / "project", test_it=SUITE).run(env={"ENDIAN_SESSION": str(journal.folder)})
    used = [event for event in journal.read() if isinstance(event, Used)]
    seen = sorted(set(of_the_system(used, tmp_path)))
    assert seen == ["library:libanl.so.1", "program:cat", "program:sh", "program:true"]


def test_a_library_is_not_taken_for_a_linked_one_whose_name_starts_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("endian.qemu.engine.usage.linked_libraries", lambda path: ["libz.so.1"])
    mapped = ["/usr/lib/libz.so.1.2.13", "/usr/lib/libzstd.so.1.5.4"]
    assert list(of_the_system([Used([], {}, [], [], mapped)], tmp_path)) == ["library:libzstd.so.1"]
