"""The plugin where it starts no guest."""

import platform
import sys

import pytest

from endian.qemu.plugin.protocol import Journal, Proven, Refused, SessionSpec, Started
from tests.qemu.engine.projects import AUTOLOAD, Project

OTHER = {"big": "little", "little": "big"}[sys.byteorder]
PASSES = "def test_passes(): open('ran', 'w').close()"


@pytest.fixture
def run(pytester, monkeypatch):
    """pytest in this process, with no plugin but ours."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source, *arguments):
        pytester.makepyfile(test_it=source)
        return pytester.runpytest_inprocess("-p", "endian.qemu.plugin", *arguments)

    return run


def test_marker_limits_tests_to_one_order(run):
    result = run(
        f"""
        import pytest
        pytestmark = pytest.mark.endian({OTHER!r})
        @pytest.fixture
        def costly(): raise RuntimeError
        def test_other(costly): pass
        @pytest.mark.endian(order={sys.byteorder!r})
        def test_closest_marker_wins(): pass
        @pytest.mark.endian("Big")
        def test_misspelt(): pass
        @pytest.mark.endian
        def test_empty(): pass
        """,
        "--strict-markers",
        "-rs",
    )
    result.assert_outcomes(passed=1, skipped=1, errors=2)
    result.stdout.fnmatch_lines(
        ['*takes "big" or "little", not*Big*', f"SKIPPED * test_it.py:*only on a {OTHER}-endian*"]
    )
    assert "endian:" not in result.stdout.str()


def test_native_header_and_explanations(run):
    result = run(
        """
        import struct, unittest
        import numpy as np, pytest
        def read(): return struct.unpack(">i", b"\\1\\0\\0\\0")[0]
        def test_int(): assert read() == 1
        def test_approx(): assert struct.unpack(">f", b"\\0\\0\\xc0?")[0] == pytest.approx(1.5)
        def test_numpy(): np.testing.assert_allclose(np.array([512], "i2"), [2])
        def test_array_equal():
            got = np.array([768], "i2")
            assert np.array_equal(got, [3])
        def test_all(): assert (np.array([1024], "i2") == 4).all()
        class TestCase(unittest.TestCase):
            def test_unittest(self): self.assertEqual(1280, 5)
        def test_caught():
            with pytest.raises(AssertionError):
                assert 1536 == 6
            assert False
        class Hostile(list):
            def __iter__(self): raise RuntimeError
        def test_hostile(): assert Hostile([1]) == [2]
        """,
        "--endian=native",
    )
    result.assert_outcomes(failed=8)
    result.stdout.fnmatch_lines(
        [
            f"endian: {platform.machine()}, {sys.byteorder}-endian, native",
            "  with numpy *",
            "E *where 16777216 = read()",
            "16777216 is 1 with its 4 bytes reversed",
            "6.896490392174587e-41 is 1.5 with its 4 bytes reversed (float32)",
            *(f"*{n * 256} is {n} with its 2 bytes reversed" for n in (2, 3, 4, 5)),
        ]
    )
    assert "1536 is 6" not in result.stdout.str()


@pytest.mark.endian("big")
@pytest.mark.parametrize("mode", ["big", "both"])
def test_a_big_endian_host_runs_natively(run, mode):
    result = run(PASSES, f"--endian={mode}")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["endian: s390x, big-endian, native"])


@pytest.mark.endian("little")
class TestNeverPassesNatively:
    def test_with_sys_byteorder_patched(self, run, pytester, monkeypatch):
        journal = Journal.create(pytester.path / "run", SessionSpec("s390x"))
        monkeypatch.setattr(sys, "byteorder", "big")
        monkeypatch.setenv("ENDIAN_SESSION", str(journal.folder))
        result = run(PASSES, "--endian=big")
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert not (pytester.path / "ran").exists()
        (refusal,) = journal.read()
        assert "a process is" in refusal.message

    def test_in_a_worker_of_the_wrong_order(self, tmp_path):
        # The controller gets past its own proof, and its worker faces the one that fails here.
        conftest = """
            from pathlib import Path
            spec = Path("run/spec.json")
            spec.write_text(spec.read_text().replace("twin", "s390x"))
            """
        project = Project(tmp_path, conftest=conftest, test_it=PASSES)
        journal = Journal.create(tmp_path / "run", SessionSpec("twin"))
        session = {"ENDIAN_SESSION": str(journal.folder)}
        result = project.run("-pxdist", "-n1", "--max-worker-restart=0", env=session)
        assert result.returncode != 0
        assert not (tmp_path / "ran").exists()
        assert list(map(type, journal.read()))[:3] == [Proven, Started, Refused]

    def test_when_a_private_interface_has_gone(self, tmp_path):
        conftest = "import _pytest.terminal as t; del t.TerminalReporter.summary_stats"
        project = Project(tmp_path, conftest=conftest, test_it=PASSES)
        journal = Journal.create(tmp_path / "run", SessionSpec("native", header=["a header"]))
        result = project.run(env={"ENDIAN_SESSION": str(journal.folder)})
        assert result.returncode == pytest.ExitCode.USAGE_ERROR
        assert "endian needs TerminalReporter.summary_stats" in result.stdout

    @pytest.mark.parametrize("mode", ["big", "both"])
    def test_when_a_conftest_file_sets_the_option(self, run, pytester, mode):
        pytester.makeconftest(f"def pytest_configure(config): config.option.endian = {mode!r}")
        result = run(PASSES)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        result.stderr.fnmatch_lines(["*came too late*"])
        assert not (pytester.path / "ran").exists()

    @pytest.mark.parametrize("mode", ["big", "both"])
    def test_when_the_host_cannot_do_it(self, tmp_path, mode):
        project = Project(tmp_path, test_it=PASSES)
        (tmp_path / "file").touch()
        cache = {"ENDIAN_CACHE_DIR": str(tmp_path / "file" / "cache")}
        result = project.run(f"--endian={mode}", env=cache)
        assert result.returncode == 3
        assert "ENDIAN_CACHE_DIR" in result.stdout and "Traceback" not in result.stdout
        assert not (tmp_path / "ran").exists()

    def test_with_an_unknown_backend(self, tmp_path):
        result = Project(tmp_path, test_it=PASSES).run("--endian=big", "--endian-backend=docker")
        assert result.returncode == 2
        assert "docker" in result.stdout and "proot" in result.stdout


@pytest.mark.endian("little")
def test_both_refuses_a_debugger(run):
    result = run(PASSES, "--endian=both", "--pdb")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*use --endian=big*"])


@pytest.mark.endian("little")
def test_inert_without_the_option(tmp_path):
    source = """
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith("endian")}
            assert ours == {"endian", "endian._lazy", "endian.qemu", "endian.qemu.plugin",
                            *(f"endian.qemu.plugin.{n}" for n in "hooks options state".split())}
            assert "numpy" not in sys.modules
        """
    assert Project(tmp_path, test_it=source).run(env=AUTOLOAD).returncode == 0
