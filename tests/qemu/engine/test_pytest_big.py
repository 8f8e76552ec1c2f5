"""`pytest --endian=big`, for real. Each session costs seconds, so each checks many things."""

import os
import pty
import select
import signal
import sys
from pathlib import Path

import pytest

from tests.qemu.engine.projects import AUTOLOAD, SLEEPER, interrupt, reused_project

pytestmark = pytest.mark.endian("little")

CONFTEST = """
    import struct
    assert struct.pack("=H", 1) == b"\\0\\1", "the host imported a conftest file"
    def pytest_addoption(parser):
        parser.addoption("--word")
"""
SUITE = """
    import os, sys
    import pytest

    def test_talks(request):
        print("heard", input(), "and", request.config.getoption("word"))
        assert os.getcwd() not in sys.path or "importlib" not in sys.argv[-1]
    @pytest.mark.endian("little")
    def test_little(): assert False
    def test_deselected(): assert False
    def test_reads(): assert int.from_bytes(b"\\1\\0\\0\\0", sys.byteorder) == 1
    def test_after_the_failure(): pass
"""


@pytest.fixture
def project(tmp_path_factory):
    return reused_project(tmp_path_factory, conftest=CONFTEST)


def test_options_then_last_failed_from_addopts(project):
    project.write(test_it=SUITE)
    result = project.run(
        *("--endian", "big", "-k", "not deselected", "-x", "-s", "--junitxml=junit.xml"),
        *("--word=$HOME 'é'", "--import-mode=importlib"),
        command=[Path(sys.executable).with_name("pytest")],
        input="stdin\n",
        env=AUTOLOAD,
    )
    assert result.returncode == 1
    for words in (
        "endian: s390x, big-endian, image ",
        ", backend ",
        "heard stdin and $HOME 'é'",
        "16777216 is 1 with its 4 bytes reversed",
        "1 failed, 1 passed, 1 skipped, 1 deselected",
    ):
        assert words in result.stdout
    assert list(project.junit()) == ["test_talks", "test_little", "test_reads"]

    (project.folder / "pytest.ini").write_text("[pytest]\naddopts = --endian=big --word=x\n")
    result = project.run("--lf", "-v")
    assert result.returncode == 1
    assert "test_reads FAILED" in result.stdout and "test_talks" not in result.stdout


def test_every_worker_is_big_endian(project):
    project.write(
        helper="",
        test_it="""
        import struct, pytest
        import helper  # `python -m pytest` puts the current folder on the path.
        @pytest.mark.parametrize("n", range(4))
        def test_order(n, worker_id, record_property):
            record_property("where", f"{worker_id} {struct.pack('=H', 1).hex()}")
        """,
    )
    result = project.run(
        *("-n", "2", "--junitxml=junit.xml", "--import-mode=importlib", "--", "test_it.py"),
        command=[sys.executable, "-m", "pytest"],
        env={"PYTEST_ADDOPTS": "-p endian.qemu.plugin -p xdist --endian=big"},
    )
    assert result.returncode == 0
    places = {case.find("*/property").get("value") for case in project.junit().values()}
    assert places == {"gw0 0001", "gw1 0001"}


def test_pytest_main_returns_and_a_crash_names_the_test(project):
    project.write(
        extra="def pytest_report_header(): return 'extra is loaded'",
        test_it="""
        import ctypes
        def test_fine(): pass
        def test_segfault(): ctypes.string_at(8)
        """,
    )
    script = (
        "import endian, pytest; args = ['--endian=big', '-Werror']; "
        "print('returned', pytest.main(args, plugins=['extra']), args[-2:])"
    )
    result = project.run(command=[sys.executable, "-c", script])
    assert "extra is loaded" in result.stdout
    assert "crashed (SIGSEGV) while running test_it.py::test_segfault" in result.stdout
    assert "returned 139 ['--endian=big', '-Werror']" in result.stdout
    assert not list(project.folder.glob("*core*"))


def test_a_forced_backend_is_named_and_a_silent_exit_fails(project):
    project.write(test_it="import os\ndef test_leaves(): os._exit(0)")
    result = project.run("--endian=big", "--endian-backend=direct")
    assert result.returncode == 1
    assert "backend direct" in result.stdout
    assert "crashed (exit code 0) while running test_it.py::test_leaves" in result.stdout


def test_pdb_on_a_terminal(project):
    project.write(test_it="import struct\ndef test_it(): assert False")
    ours, theirs = pty.openpty()
    process = project.start(
        *("--endian=big", "--pdb"),
        env={"TERM": "dumb"},
        stdout=theirs,
        preexec_fn=lambda: os.login_tty(theirs),
    )
    os.close(theirs)

    def expect(words):
        seen = b""
        while words not in seen:
            assert select.select([ours], [], [], 300)[0], seen
            seen += os.read(ours, 4096)

    try:
        expect(b"(Pdb) ")
        os.write(ours, b"p struct.pack('=I', 0x1234abcd).hex() + '!'\n")
        expect(b"'1234abcd!'")
        os.write(ours, b"continue\n")
        expect(b"1 failed")
        assert process.wait(60) == 1
    finally:
        process.kill()
        os.close(ours)


def test_no_guest_outlives_ctrl_c(project):
    project.write(test_it=SLEEPER)
    code, out, left = interrupt(project, "--endian=big")
    assert (code, left) == (pytest.ExitCode.INTERRUPTED, [])
    assert "KeyboardInterrupt" in out and "Traceback" not in out
    assert (project.outside / "cleaned").exists()


def test_no_guest_outlives_a_killed_host(project):
    project.write(test_it=SLEEPER)
    code, _, left = interrupt(project, "--endian=big", number=signal.SIGKILL, group=False)
    assert (code, left) == (-signal.SIGKILL, [])
