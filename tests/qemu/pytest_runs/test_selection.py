"""`--endian-select=bytes`, on planted faults: each `test_fault_*` passes only little-endian."""

import re

import pytest

from tests.qemu.pytest_runs.pytest_sessions import reused_project

pytestmark = pytest.mark.endian("little")

LIBRARY = r"""
    import array, codecs, functools, struct, sys
    from struct import Struct, pack as packed

    ONE = b"\1\0"
    MAGIC = struct.pack("=H", 1)
    WORD = Struct("=H")
    if sys.byteorder == "little":
        def branch(): return ONE
    else:
        def branch(): return b""

    def plain(text): return text.upper()
    def direct(): return struct.pack("=H", 1)
    def renamed(): return packed("=H", 1)
    def compiled_format(): return WORD.pack(1)
    def made_at_import(): return MAGIC
    def with_array(): return array.array("H", [1]).tobytes()
    def cast(): return memoryview(ONE).cast("H")[0]
    def host_order(): return (1).to_bytes(2, sys.byteorder)
    def encode(text, name): return text.encode(name)
    def late_import():
        import ctypes
        return bytes(ctypes.c_uint16(1))
    def by_name(): return getattr(__import__("struct"), "pack")("=H", 1)
    def default(value=struct.pack("=H", 1)): return value

    @functools.lru_cache
    def cached(): return struct.pack("=H", 1)
    TABLE = {}
    def fill(): TABLE["one"] = direct()
    def look_up(): return TABLE["one"]
    last = None
    def remember():
        global last
        last = direct()
    def recall(): return last

    class Record:
        layout = Struct("=H")
        def dump(self): return self.layout.pack(1)
    class Holder:
        def __init__(self, value): self.value = value
        def get(self): return self.value
    HELD = Holder(direct())
    class Registry:
        entries = []
"""
CIRCLE = {
    "egg": "import struct\nONE = struct.pack('=H', 1)\nimport hen\n",
    "hen": "import egg\nLAID = egg.ONE\ndef laid(): return LAID\n",
    "starred": "from wire import *\ndef magic(): return MAGIC\n",
}
CONFTEST = """
    import pytest, wire

    @pytest.fixture(scope="session")
    def word(): return wire.direct()
    @pytest.fixture
    def through(word): return [word]
    @pytest.fixture(scope="session")
    def box(): return []
    @pytest.fixture
    def text(): return "a"
"""
FAULTS = r"""
    import subprocess, sys, threading, unittest
    import pytest
    import egg, hen, starred, wire

    ONE = b"\1\0"

    def test_fault_direct(): assert wire.direct() == ONE
    def test_fault_renamed(): assert wire.renamed() == ONE
    def test_fault_compiled_format(): assert wire.compiled_format() == ONE
    def test_fault_made_at_import(): assert wire.made_at_import() == ONE
    def test_fault_constant(): assert wire.MAGIC == ONE
    def test_fault_branch(): assert wire.branch() == ONE
    def test_fault_array(): assert wire.with_array() == ONE
    def test_fault_cast(): assert wire.cast() == 1
    def test_fault_host_order(): assert wire.host_order() == ONE
    def test_fault_codec(): assert wire.encode("a", "UTF-16") == b"\xff\xfea\0"
    @pytest.mark.parametrize("name", ["utf_16"])
    def test_fault_codec_given(name): assert wire.encode("a", name) == b"\xff\xfea\0"
    def test_fault_late_import(): assert wire.late_import() == ONE
    def test_fault_by_name(): assert wire.by_name() == ONE
    def test_fault_default(): assert wire.default() == ONE
    def test_fault_method(): assert wire.Record().dump() == ONE
    def test_fault_held(): assert wire.HELD.get() == ONE
    def test_fault_circle(): assert hen.laid() == ONE
    def test_fault_star(): assert starred.magic() == ONE
    @pytest.mark.parametrize("data", [wire.direct()], ids=["x"])
    def test_fault_parameter(data): assert data == ONE

    def test_fault_fixture(word): assert word == ONE
    def test_fault_fixture_again(word): assert word == ONE
    def test_fault_fixture_of_fixture(through): assert through == [ONE]
    def test_fault_fixture_by_name(request): assert request.getfixturevalue("word") == ONE

    def test_fault_cache(): assert wire.cached() == ONE
    def test_fault_cache_again(): assert wire.cached() == ONE
    def test_stores(box):
        wire.fill()
        wire.remember()
        box.append(wire.direct())
        wire.Registry.entries.append(wire.direct())
    def test_fault_table(): assert wire.look_up() == ONE
    def test_fault_global(): assert wire.recall() == ONE
    def test_fault_shared_fixture(box): assert box == [ONE]
    def test_fault_class_variable(): assert wire.Registry.entries == [ONE]

    class TestCase(unittest.TestCase):
        @classmethod
        def setUpClass(cls): cls.word = wire.direct()
        def test_fault_set_up(self): assert self.word == ONE
        def test_fault_set_up_again(self): assert self.word == ONE

    def test_fault_child():
        code = "import sys; print(sys.byteorder, end='')"
        assert subprocess.check_output([sys.executable, "-Sc", code]) == b"little"
    def test_fault_thread():
        found = []
        thread = threading.Thread(target=lambda: found.append(wire.direct()))
        thread.start()
        thread.join()
        assert found == [ONE]
    def test_pure_among_faults(): assert wire.plain("a") == "A"
"""
PURE = """
    import collections, dataclasses, datetime, hashlib, json, logging, os, random, re
    import pytest, wire
    from pathlib import Path

    Path(f"imported-{'ENDIAN_GUEST' in os.environ}").touch()

    @dataclasses.dataclass
    class Point:
        x: int

    def test_pure_function(text): assert wire.plain(text) == "A"
    def test_pure_codec(): assert "a".encode("utf-16-le") == b"a\\0"
    def test_pure_library(tmp_path, monkeypatch, caplog):
        monkeypatch.setenv("A", "b")
        logging.getLogger("a").warning(datetime.date(2000, 1, 2).isoformat())
        (tmp_path / "a").write_text(json.dumps(dataclasses.asdict(Point(random.randrange(1)))))
        assert re.fullmatch(r"\\w+", hashlib.sha256((tmp_path / "a").read_bytes()).hexdigest())
        assert collections.Counter("aa")["a"] == 2
    def test_pure_other_instance(): assert wire.Holder(1).get() == 1
"""
# As a baseline has them, they need no verdicts, which would take a minute.
KNOWN = "--endian-baseline=known.txt", "--endian-baseline-update"


@pytest.fixture
def project(tmp_path_factory):
    files = {"wire": LIBRARY, "conftest": CONFTEST, "test_faults": FAULTS, "test_pure": PURE}
    return reused_project(tmp_path_factory, **files, **CIRCLE)


def left_out(done):
    return set(re.findall(r"left out: \S+::(\w+)", done.stdout))


def named(pattern, *texts):
    return set(re.findall(pattern + r"\w+", "".join(texts)))


@pytest.mark.parametrize("tracer", ["", "import sys; sys.settrace(lambda *_: None)"])
def test_every_fault_is_kept_and_every_pure_test_left_out(project, tracer):
    project.write(other_tracer=tracer)
    early = {"PYTEST_ADDOPTS": "-p other_tracer -p endian", "PYTHONPATH": str(project.folder)}
    done = project.run("--endian-select=bytes", "-v", *KNOWN, env=early)
    assert done.returncode == 0
    failed = (project.folder / "known.txt").read_text()
    assert named("test_fault_", failed) == named("test_fault_", FAULTS)
    assert left_out(done) == named("test_pure_", FAULTS, PURE)
    assert re.search(r"bytes: 5 of \d+ test\(s\) left out on s390x", done.stdout)
    assert "selected for a child process: test_faults.py::test_fault_child" in done.stdout
    assert [path.name for path in project.folder.glob("imported-*")] == ["imported-False"]


@pytest.mark.slow
def test_workers_record_too(project):
    chosen = "-k", "fault_direct or fault_constant or pure_"
    done = project.run("--endian-select=bytes", "-v", "-p", "xdist.plugin", "-n1", *chosen, *KNOWN)
    failed = (project.folder / "known.txt").read_text()
    assert named("test_fault_", failed) == {"test_fault_direct", "test_fault_constant"}
    assert left_out(done) == named("test_pure_", FAULTS, PURE)


def test_it_says_so_when_nothing_is_left_to_run(project):
    done = project.run("--endian-select=bytes", "test_pure.py")
    assert done.returncode == 0
    assert "4 of 4 test(s) left out on s390x" in done.stdout


def test_watching_keeps_no_unloaded_module_alive(project):
    test = """
        import gc, sys, weakref
        def test_it():
            import passing
            kept = weakref.ref(passing.make())
            del sys.modules["passing"], passing
            gc.collect()
            assert kept() is None
    """
    project.write(
        test_gone=test, passing="class Kept: pass\nkept = Kept()\ndef make(): return kept"
    )
    assert project.run("--endian-select=bytes", "test_gone.py").returncode == 0


@pytest.mark.parametrize(("more", "count"), [("", 4), ("config.word = struct.pack('H', 1)", 0)])
def test_a_hook_that_only_sets_up_a_plugin_selects_nothing(tmp_path_factory, more, count):
    conftest = f"""
        import hypothesis, pytest, struct
        def pytest_configure(config):
            hypothesis.settings.register_profile("quick", max_examples=1); {more}
        @pytest.fixture
        def text(): return "a"
    """
    project = reused_project(tmp_path_factory, conftest=conftest, wire=LIBRARY, test_pure=PURE)
    done = project.run("--endian-select=bytes", "-v", "-p", "hypothesispytest")
    assert f"{count} of 4 test(s) left out" in done.stdout


def test_it_needs_both_runs(project):
    done = project.run("--endian-select=bytes", "--endian=big")
    assert done.returncode == 4
    assert "needs --endian=both" in done.stdout
