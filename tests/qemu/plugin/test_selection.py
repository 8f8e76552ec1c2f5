"""`--endian-select=bytes`. Each planted fault is alone in its file, so only its own cause shows."""

import pytest

from endian.qemu.plugin.protocol import Journal, Reached, SessionSpec
from tests.qemu.engine.projects import Project, reused_project

pytestmark = pytest.mark.endian("little")

MODULES = {
    "wire": "import struct\ndef word(): return struct.pack('=H', 1)",
    "indirect": "from wire import *",
    "configured": "CODEC = 'latin-1'\ndef export(text): return text.encode(CODEC)",
    "registry": "ENTRIES = []",
    "plain": "def shout(text): return text.upper()",
    "fixtures": """
        import pytest
        @pytest.fixture(scope="session")
        def box(): return []
        @pytest.fixture
        def text(): return "a"
    """,
    "conftest": "from fixtures import *",
}
FAULTS = {
    "struct": "import struct",
    "array": "from array import array",
    "indirect": "import indirect",
    "byteorder": "import sys; sys.byteorder",
    "by_name": "import sys; getattr(sys, 'byteorder')",
    "cast": "memoryview(b'ab').cast('H')",
    "codec": "'a'.encode('UTF-16')",
    "codec_from_a_setting": "import configured",
    "codec_of_a_file": "name = 'ascii'; open(__file__, encoding=name).close()",
    "dynamic_import": "__import__('struct')",
    "importlib": "import importlib",
    "compiled": "import numpy",
    "child": "import os; os.system('true')",
    "stores": "import registry, wire; registry.ENTRIES.append(wire.word())",
    "reads_what_was_stored": "import registry",
    "patched": "from unittest import mock; mock.patch('wire.word')",
}
PURE = """
    import collections, dataclasses, datetime, hashlib, json, logging, os, random, re
    import pytest, plain
    from pathlib import Path

    @dataclasses.dataclass
    class Point:
        x: int

    def test_function(text): assert plain.shout(text) == "A"
    def test_codec(): assert "a".encode("utf-16-le") == b"a\\0"
    def test_library(tmp_path, monkeypatch, caplog):
        (tmp_path / "a").write_text(json.dumps(dataclasses.asdict(Point(random.randrange(1)))))
        assert re.fullmatch(r"\\w+", hashlib.sha256((tmp_path / "a").read_bytes()).hexdigest())
"""


def reasons(project, *arguments):
    journal = Journal.create(project.outside / "run", SessionSpec("native"))
    session = {"ENDIAN_SESSION": str(journal.folder)}
    assert project.run("--endian-select=bytes", *arguments, env=session).returncode == 0
    reached = [event.reasons for event in journal.read() if isinstance(event, Reached)]
    return {name: reason for each in reached for name, reason in each.items()}


@pytest.mark.parametrize("workers", [(), ("-pxdist", "-n1")], ids=["alone", "xdist"])
def test_every_fault_is_kept_and_every_pure_test_left_out(tmp_path, workers):
    faults = {f"test_{name}": f"def test_it():\n    {code}" for name, code in FAULTS.items()}
    faults["test_fills"] = "import wire\ndef test_it(box): box.append(wire.word())"
    faults["test_shares"] = "def test_it(box): pass"
    faults["test_same"] = "def test_it(same_bytes): pass"
    found = reasons(Project(tmp_path / "p", **MODULES, **faults, test_pure=PURE), *workers)
    assert len(found) == len(faults) + 3
    assert {name.partition(".")[0] for name, reason in found.items() if reason} == set(faults)
    assert found["test_indirect.py::test_it"] == "struct"


def test_a_conftest_file_bears_only_on_its_own_folder(tmp_path):
    project = Project(tmp_path / "p", test_outer="def test_it(): pass")
    (project.folder / "inner").mkdir()
    project.write(**{"inner/conftest": "import struct", "inner/test_inner": "def test_it(): pass"})
    assert reasons(project) == {
        "test_outer.py::test_it": None,
        "inner/test_inner.py::test_it": "struct",
    }


def test_on_s390x(tmp_path_factory):
    fault = "import wire\ndef test_it(): assert wire.word() == b'\\1\\0'"
    project = reused_project(tmp_path_factory, **MODULES, test_fault=fault, test_pure=PURE)
    done = project.run("--endian-select=bytes", "--endian-diagnose=none")
    assert done.returncode == 1
    assert "s390x:  1 failed\n" in done.stdout and "3 of 4 test(s) left out" in done.stdout


def test_it_needs_both_runs(tmp_path):
    done = Project(tmp_path / "p").run("--endian-select=bytes", "--endian=big")
    assert done.returncode == 4
    assert "use --endian=both" in done.stdout
