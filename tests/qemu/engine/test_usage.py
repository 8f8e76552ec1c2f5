"""What the native run used is in the guest, or is named."""

import json
import subprocess
import sys

import pytest

from tests.qemu.engine.projects import Project, distribution
from tests.qemu.environment.packages import S390X, X86, install, wheel

pytestmark = pytest.mark.endian("little")


@pytest.mark.slow
def test_entry_points_and_dynamic_imports_in_a_worker(tmp_path):
    site = tmp_path / "site"
    distribution(site, "loaded", entry_points="[demo.loaded]\nit = loaded:NAME")
    distribution(site, "listed", entry_points="[demo.listed]\nit = listed:NAME")
    distribution(site, "unused", entry_points="[console_scripts]\nunused = unused:NAME")
    distribution(site, "computed")
    distribution(site, "omitted")
    project = Project(
        tmp_path / "project",
        test_it="""
        import contextlib
        from importlib import import_module, metadata
        def test_loads():
            (point,) = metadata.entry_points(group="demo.loaded")
            assert point.load() == "loaded"
        def test_lists(): assert metadata.entry_points(group="demo.listed").names == {"it"}
        def test_imports():
            import_module("detupmoc"[::-1])
            with contextlib.suppress(ImportError):
                import_module("dettimo"[::-1])
        def test_what_no_test_imports_is_there_too():
            assert "unused" in metadata.entry_points(group="console_scripts").names
        """,
    )
    env = {"PYTHONPATH": str(site), "ENDIAN_OMIT": "omitted"}
    result = project.run("--endian=both", "-pxdist", "-n1", env=env)
    assert result.returncode == 0
    assert result.stdout.count("was used natively, but is not in the guest") == 1
    assert "omitted was used natively" in result.stdout
    assert "test_it.py [s390x]" not in result.stdout


@pytest.mark.slow
def test_a_run_that_did_without_a_package_is_redone_with_it(tmp_path):
    install(tmp_path / "site", "endian-fast", "1", tag=X86)
    wheel(tmp_path / "links", "endian-fast", "2", tag=S390X)
    suite = """
        from importlib.util import find_spec
        def test_only_the_fallback_is_right(): assert not find_spec("tsaf_naidne"[::-1])
    """
    project = Project(tmp_path / "project", test_it=suite)
    env = {"PYTHONPATH": str(tmp_path / "site"), "PIP_FIND_LINKS": str(tmp_path / "links")}
    result = project.run("--endian=big", env=env)
    assert result.returncode == 1
    assert result.stdout.count("running the tests again with endian-fast") == 1


@pytest.mark.slow
def test_one_seed_and_one_log(tmp_path):
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--target",
        tmp_path / "s",
    ]
    subprocess.run([*install, "pytest-randomly", "pytest-reportlog"], check=True)
    project = Project(
        tmp_path / "project",
        test_it="""
        def test_seed(request, same_bytes): same_bytes(b"%d" % request.config.option.randomly_seed)
        """,
    )
    result = project.run(
        *("--endian=both", "-prandomly", "-ppytest_reportlog", "--report-log=log.jsonl"),
        env={"PYTHONPATH": str(tmp_path / "s")},
    )
    assert result.returncode == 0
    lines = map(json.loads, (project.folder / "log.jsonl").read_text().splitlines())
    calls = sorted(line["nodeid"] for line in lines if line.get("when") == "call")
    assert calls == ["test_it.py::test_seed", "test_it.py::test_seed [s390x]"]
