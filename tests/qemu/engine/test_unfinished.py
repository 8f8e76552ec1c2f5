"""Ways in which a run could end green without its tests passing on s390x."""

import json

import pytest

from tests.qemu.engine.projects import reused_project

pytestmark = pytest.mark.endian("little")

LEAVES = """
    import sys, pytest
    def test_leaves():
        if sys.byteorder == {order!r}:
            pytest.exit("", returncode=0)
    def test_would_fail(): assert sys.byteorder == "little"
"""


@pytest.fixture
def project(tmp_path_factory):
    return reused_project(tmp_path_factory)


@pytest.mark.parametrize("mode", ["both", "big"])
def test_leaving_with_0_on_s390x(project, mode):
    project.write(test_it=LEAVES.format(order="big"))
    result = project.run(f"--endian={mode}")
    assert result.returncode == 1
    assert "test_it.py::test_would_fail" in result.stdout.partition("did not run")[2]


@pytest.mark.parametrize(
    "files",
    [
        {"test_it": LEAVES.format(order="little")},
        {"conftest": "import pytest\ndef pytest_configure(): pytest.exit('', returncode=0)"},
        {"conftest": "def pytest_cmdline_main(): return 0"},
        {"test_it": "import ctypes\ndef test_it(): ctypes.CDLL(None)._exit(0)"},
    ],
    ids=["test", "configure", "main", "_exit"],
)
def test_leaving_with_0_natively(project, files):
    project.write(**files)
    result = project.run("--endian=both")
    assert result.returncode == 1
    assert "s390x was not tested" in result.stdout


def test_stepwise_never_steps_over_an_s390x_failure(project):
    suite = """
        import sys
        def test_first(): pass
        def test_s390x(): assert sys.byteorder == "little"
        def test_last(): assert {}
        """
    project.write(test_it=suite.format(False))
    assert project.run("--endian=both", "--sw").returncode == pytest.ExitCode.INTERRUPTED
    project.write(test_it=suite.format(True))
    result = project.run("--endian=both", "--sw")
    assert result.returncode == 1
    assert "1 more test(s) did not run:\n  test_it.py::test_last" in result.stdout
    mark = json.loads((project.folder / ".pytest_cache/v/cache/stepwise").read_text())
    assert mark["last_failed"] == "test_it.py::test_s390x"


def test_nothing_passes_on_s390x(project):
    project.write(
        test_it="""
        import sys, pytest
        if sys.byteorder == "big":
            pytest.importorskip("no_such_module")
        def test_in_a_skipped_file(): pass
        """,
        test_other="import pytest\n@pytest.mark.endian('little')\ndef test_marked(): pass",
    )
    result = project.run("--endian=both")
    assert result.returncode == 1
    assert "no test passed on s390x" in result.stdout
    assert "test_it.py::test_in_a_skipped_file: could not import 'no_such_module'" in result.stdout


def test_each_run_has_its_own_limit_on_warnings(project):
    project.write(
        test_it="""
        import sys, warnings
        def test_both(): warnings.warn("on both")
        def test_s390x():
            if sys.byteorder == "big":
                warnings.warn("only there")
        """
    )
    assert project.run("--endian=both", "--max-warnings=2").returncode == 0
    result = project.run("--endian=both", "--max-warnings=1")
    assert result.returncode == pytest.ExitCode.MAX_WARNINGS_ERROR
    assert "Tests pass, but maximum allowed warnings exceeded: 2 > 1" in result.stdout
