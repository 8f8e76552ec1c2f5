"""The installed product, away from the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

USERS_TEST = """
import sys, endian, numpy

def test_on_s390x():
    assert sys.byteorder == "big"
    assert endian.to_bytes(numpy.int16([258])) == b"\\x02\\x01"
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_built_from_a_git_url_works(tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"endian"}
    assert {"endian/py.typed", "endian/sparse/layouts.py", "endian/qemu/plugin/hooks.py"} <= set(
        names
    )

    venv, project = tmp_path / "venv", tmp_path / "mon projet"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*pip, "--python", venv / "bin" / "python", "install", "--no-compile", f"{wheel}[qemu]")
    project.mkdir()
    (project / "test_mine.py").write_text(USERS_TEST)
    assert "PASS: built-in sample" in run(venv / "bin" / "endian", "verify", cwd=project)
    assert "1 passed" in run(venv / "bin" / "pytest", "--endian=big", cwd=project)
