"""The manual's recipe for a suite that pytest-split shards over several jobs."""

import os
import subprocess
import sys
import venv
from xml.etree import ElementTree

import pytest

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

TESTS = """
import struct, pytest

@pytest.mark.parametrize("number", range(2))
def test_portable(number, same_bytes):
    same_bytes(struct.pack("<H", number))

def test_known():
    assert struct.pack("=H", 1) == b"\\1\\0"
"""
NEW_FAULT = "\ndef test_new():\n    assert struct.pack('=H', 2) == b'\\2\\0'\n"


def test_shards_share_a_baseline_and_each_test_runs_once_on_each_side(tmp_path):
    project = tmp_path / "project"
    venv.create(project / ".venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", project / ".venv", "install", "--quiet"]
    subprocess.run([*pip, "pytest", "pytest-split"], check=True)
    (project / "pytest.ini").write_text("[pytest]\n")
    (project / "test_a.py").write_text(TESTS + "\ndef test_other(): pass\n")
    (project / "test_b.py").write_text(TESTS + NEW_FAULT)
    known = "# endian baseline 1\ntest_a.py::test_known\ntest_b.py::test_known\n"
    (project / "known.txt").write_text(known)

    def shard(group, **variables):
        command = [sys.executable, "-m", "endian", "test", "--python=.venv", "--endian=both"]
        command += ["--splits", "2", "--group", str(group), "--endian-baseline=known.txt"]
        command.append("--junitxml=junit.xml")
        env = os.environ | variables
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        cases = ElementTree.parse(project / "junit.xml").iter("testcase")
        return done, {(case.get("classname"), case.get("name")): case for case in cases}

    first, of_first = shard(1)
    # The second job is on one of GitHub's runners.
    summary = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_WORKSPACE": str(project)}
    second, of_second = shard(2, ENDIAN_BACKEND="proot", GITHUB_ACTIONS="true", **summary)
    assert (first.returncode, second.returncode) == (0, 1)
    assert [module for module, _ in [*of_first, *of_second]] == ["test_a"] * 8 + ["test_b"] * 8
    failed = {key: case for key, case in of_second.items() if case.find("failure") is not None}
    assert list(failed) == [("test_b", "test_new [s390x]")]
    assert "s390x only" in second.stdout and "first differs at test_b.py:" in second.stdout
    assert "test_b.py::test_known" not in first.stdout
    assert (project / "known.txt").read_text() == known
    (annotation,) = [line for line in second.stdout.splitlines() if line.startswith("::")]
    assert "test_new,file=test_b.py,line=12::" in annotation
    assert "<td>s390x only</td><td><code>test_b.py:12</code>" in (tmp_path / "summary").read_text()
