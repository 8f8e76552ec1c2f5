"""`pytest --endian=both`, for real. Each session costs seconds, so each checks many things."""

import json
import sys

import pytest

from tests.qemu.engine.projects import SLEEPER, interrupt, reused_project

pytestmark = pytest.mark.endian("little")

SUITE = """
    import array, os, platform, struct, sys, warnings
    import pytest

    BIG = sys.byteorder == "big"
    assert "LEAKED" not in os.environ

    def test_passes():
        os.environ["LEAKED"] = "1"
        if BIG:
            warnings.warn("from the guest", FutureWarning)
    def test_reads():
        print("captured on", platform.machine())
        assert struct.unpack("=i", b"\\1\\0\\0\\0")[0] == 1
    def test_python_version(): assert sys.version == os.environ["HOST_PYTHON"]
    def test_always(): assert False
    def test_symmetric(same_bytes):
        data = struct.pack("=f", 1.5)
        assert struct.unpack("=f", data) == (1.5,)
        same_bytes(data)
    def test_same_values(same_bytes):
        same_bytes(array.array("h", [1, 258]))
        same_bytes(b"text")
    def test_fewer_calls(same_bytes):
        if not BIG:
            same_bytes(b"")
    @pytest.mark.endian("big")
    def test_big_only(): assert False
    @pytest.mark.endian("little")
    def test_little_only(): pass
    @pytest.mark.xfail(BIG, reason="known", strict=True)
    def test_known(): assert not BIG
    def test_deselected(): assert False
"""
VERDICTS = {
    "test_reads [s390x]": "s390x only",
    "test_python_version [s390x]": "package versions",
    "test_always [s390x]": "fails natively too",
    "test_symmetric [s390x]": "s390x only",
    "test_fewer_calls [s390x]": "s390x only",
    "test_big_only [s390x]": "no verdict",
}


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOST_PYTHON", sys.version)
    return reused_project(tmp_path_factory)


def last_failed(project):
    return set(json.loads((project.folder / ".pytest_cache/v/cache/lastfailed").read_text()))


def test_one_report_with_verdicts_then_last_failed(project):
    project.write(test_it=SUITE)
    result = project.run("--endian=both", "-k", "not deselected", "--junitxml=junit.xml")
    assert result.returncode == 1
    assert result.stdout.count("test session starts") == 1
    for words in (
        "little-endian, native",
        "endian: s390x, big-endian, image ",
        "captured on s390x",
        "FutureWarning: from the guest",
        "native: 1 failed, 8 passed, 1 skipped",
        "s390x:  6 failed, 2 passed, 1 skipped, 1 xfailed",
        "  test_it.py::test_reads: 16777216 is 1 with its 4 bytes reversed",
        "3f c0 00 00 is 00 00 c0 3f with its 4 bytes reversed",
        "same_bytes: 0 call(s) here, 1 natively",
        "  test_it.py::test_python_version: AssertionError: assert ",
        "A byte-order fault may hide behind these",
        "1 test(s) passed natively but were skipped or absent on s390x",
        "  test_it.py::test_little_only: runs only on a little-endian interpreter",
        "marked xfail passed natively and failed only on s390x:\n  test_it.py::test_known: ",
        "6 failed, 11 passed, 2 skipped, 1 deselected, 1 xfailed, 1 warning, 1 error",
    ):
        assert words in result.stdout
    same_python = "(Python {}.{}), backend".format(*sys.version_info) in result.stdout
    assert ("    Python is 3." in result.stdout) != same_python
    assert project.verdicts() == VERDICTS
    cases = project.junit()
    assert len(cases) == 20
    assert cases["test_reads [s390x]"].find("failure").get("message").startswith("s390x only: ")
    failed = {f"test_it.py::{name.split()[0]}" for name in VERDICTS}
    assert last_failed(project) == failed

    names = [nodeid.partition("::")[2] for nodeid in failed]
    mended = "".join(f"def {name}(): pass\n" for name in names)
    project.write(test_it=mended + "def test_passes(): assert False")
    result = project.run("--endian=both", "--lf", "-q")
    assert result.returncode == 0
    assert "12 passed" in result.stdout
    assert last_failed(project) == set()


def test_workers_and_a_collection_error_on_s390x(project):
    project.write(
        test_it=SUITE,
        test_broken="import sys\nassert sys.byteorder == 'little'\ndef test_same(): pass",
    )
    result = project.run(
        "--endian=both", "-pxdist", "-n2", "-k", "same or symmetric", "-rE", "--junitxml=junit.xml"
    )
    assert result.returncode == 1
    assert project.verdicts() == {
        "test_broken.py [s390x]": "s390x only",
        "test_symmetric [s390x]": "s390x only",
    }
    assert "1 failed, 4 passed, 1 error" in result.stdout
    assert "ERROR test_broken.py [s390x] - s390x only: " in result.stdout
    assert "compared nothing" not in result.stdout


def test_a_collection_error_on_s390x_interrupts(project):
    project.write(test_it="import sys\nassert sys.byteorder == 'little'\ndef test_it(): pass")
    result = project.run("--endian=both", "-rE")
    assert result.returncode == pytest.ExitCode.INTERRUPTED
    assert "ERROR test_it.py [s390x] - s390x only: " in result.stdout
    assert last_failed(project) == {"test_it.py"}


def test_exitfirst_stops_either_run(project):
    project.write(test_it=SUITE)
    result = project.run("--endian=both", "-x", "-s", "-k", "reads or symmetric")
    assert result.returncode == 1
    assert "captured on s390x" in result.stdout
    assert "1 failed, 2 passed" in result.stdout

    result = project.run("--endian=both", "-x", "-k", "reads or always")
    assert result.returncode == 1
    assert "s390x was not tested" in result.stdout
    assert last_failed(project) == {"test_it.py::test_reads", "test_it.py::test_always"}


def test_a_crash_fails_its_test(project):
    project.write(
        test_it="""
        import os, sys
        def test_aborts():
            if sys.byteorder == "big":
                os.abort()
        def test_later(): pass
        """
    )
    result = project.run("--endian=both", "--junitxml=junit.xml")
    assert result.returncode == 1
    message = project.junit()["test_aborts [s390x]"].find("failure").get("message")
    assert message.startswith("s390x only: the interpreter crashed (SIGABRT)")
    assert "1 more test(s) did not run" in result.stdout


def test_a_guest_that_cannot_start_fails_the_run(project):
    project.write(
        conftest="import sys\nassert sys.byteorder == 'little', 'not for s390x'",
        test_it="def test_it(): pass",
    )
    result = project.run("--endian=both", "--junitxml=junit.xml")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert project.junit()["session [s390x]"].find("error") is not None
    assert "not for s390x" in result.stdout and "pytest could not start" in result.stdout


def test_no_guest_outlives_ctrl_c(project):
    project.write(test_it=SLEEPER)
    code, out, left = interrupt(project, "--endian=both")
    assert (code, left) == (pytest.ExitCode.INTERRUPTED, [])
    assert "KeyboardInterrupt" in out and "Traceback" not in out
    assert (project.outside / "cleaned").exists()


def test_what_plugins_print_stays_and_the_guests_reporter_is_silent(project):
    conftest = """
        import sys, pytest
        class Fancy:
            def pytest_runtest_logreport(self): print("fancy on", sys.byteorder)
        @pytest.hookimpl(trylast=True)
        def pytest_configure(config):
            config.pluginmanager.unregister(name="terminalreporter")
            config.pluginmanager.register(Fancy(), "terminalreporter")
        def pytest_unconfigure(): print("goodbye from", sys.byteorder)
    """
    project.write(conftest=conftest, test_it="def test_it(): pass")
    result = project.run("--endian=both", "-pno:stepwise", "-pno:cacheprovider")
    assert result.returncode == 0
    assert "fancy on little" in result.stdout and "fancy on big" not in result.stdout
    assert result.stdout.index("goodbye from little") < result.stdout.index("goodbye from big")
    assert "s390x:  1 passed" in result.stdout


def test_plugin_objects_keep_the_native_session_in_the_callers_process(project):
    project.write(test_it="import sys\ndef test_it(): assert sys.byteorder == 'little'")
    script = """if True:
        import pytest
        class Listener:
            def pytest_runtest_call(self, item): print("heard", item.name)
        code = pytest.main(["--endian=both", "--endian-diagnose=none", "-s"], plugins=[Listener()])
        print("returned", int(code))
    """
    result = project.run(command=[sys.executable, "-c", script])
    assert result.stdout.count("heard test_it") == 1
    assert "no verdict" in result.stdout and "--endian-diagnose=none" in result.stdout
    assert result.stdout.endswith("returned 1\n")

    project.write(test_it="import os\ndef test_it(): os._exit(0)")
    assert project.run(command=[sys.executable, "-c", script]).returncode == 1
