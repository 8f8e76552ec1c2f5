"""`endian test`, in environments that do not have endian."""

import ast
import os
import shutil
import signal
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from endian.cli.test import separate
from tests.qemu.engine.projects import (
    AUTOLOAD,
    SLEEPER,
    Project,
    bare_environment,
    distribution,
    interrupt,
)

pytestmark = pytest.mark.endian("little")

ENDIAN_TEST = (sys.executable, "-P", "-m", "endian", "test")
INACTIVE = {**AUTOLOAD, "VIRTUAL_ENV": "", "CONDA_PREFIX": ""}
SUITE = """
    import struct
    from importlib.util import find_spec
    import pytest

    def test_order(same_bytes): same_bytes(struct.pack("=H", 1))
    def test_nothing_leaks(): assert not any(map(find_spec, ["numpy", "rich", "watchfiles"]))
    @pytest.mark.endian("little")
    def test_the_projects_own_endian():
        import endian
        assert endian.NAME == "endian"
"""


def files(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.slow
def test_beside_another_endian(tmp_path):
    project = Project(tmp_path, test_it=SUITE, test_sleeper=SLEEPER)
    site = bare_environment(tmp_path / ".venv", "pytest-xdist", "execnet")
    distribution(site, "endian", entry_points="[pytest11]\nendian = endian.no_such_plugin")
    before = files(tmp_path / ".venv")
    arguments = ("test_it.py", "-n", "1", "--strict-markers", "--junitxml=junit.xml")
    result = project.run(*arguments, command=ENDIAN_TEST, env=INACTIVE)
    assert result.returncode == 1
    assert "native: 3 passed\ns390x:  1 failed, 1 passed, 1 skipped" in result.stdout
    assert project.verdicts() == {"test_order [s390x]": "s390x only"}
    assert files(tmp_path / ".venv") == before

    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --endian=big\n")
    for number, code in ((signal.SIGINT, 2), (signal.SIGKILL, -signal.SIGKILL)):
        options = {"number": number, "group": False, "command": ENDIAN_TEST, "env": INACTIVE}
        status, out, left = interrupt(project, "test_sleeper.py", **options)
        assert (status, left) == (code, [])
        assert "little-endian" not in out and "Traceback" not in out
        (project.outside / "pids").unlink()
    assert (project.outside / "cleaned").exists()


def python_310():
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [*pyenv.glob("versions/3.10*/bin/python"), shutil.which("python3.10")]
    return found[0] or pytest.skip("there is no Python 3.10 here")


@pytest.mark.slow
def test_python_310_with_the_oldest_pytest(tmp_path):
    project = Project(tmp_path / "project", test_it=SUITE)
    subprocess.run([python_310(), "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "-q"]
    subprocess.run([*pip, "pytest==7.2.0", "pluggy==1.0.0"], check=True)
    arguments = ("--python", "../env", "--", "-k", "not own", "--junitxml=junit.xml")
    result = project.run(*arguments, command=ENDIAN_TEST, env=INACTIVE)
    assert "Python 3.10." in result.stdout and "1 failed, 3 passed" in result.stdout
    assert project.verdicts() == {"test_order [s390x]": "s390x only"}


def test_the_plugin_needs_only_pytest_and_python_310():
    foreign = set()
    for path in Path(find_spec("endian.qemu.plugin").origin).parent.rglob("*.py"):
        # The one runs in the image's Python, and the other only where endian is installed.
        if path.name not in ("compile_server.py", "handover.py"):
            for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
                if isinstance(node, ast.Import):
                    foreign.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    foreign.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert {name.partition(".")[0] for name in foreign} - sys.stdlib_module_names == {"pytest"}
    assert not foreign & {"tomllib", "typing.Self", "enum.StrEnum", "datetime.UTC"}


def test_the_engine_never_imports_pytest():
    script = "import sys, endian.qemu.runners.pytest, endian.qemu.engine.traces.leaks"
    found = subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"])
    assert b"endian.qemu.engine.run" in found.split() and b"_pytest" not in found.split()


def test_a_project_with_unittest_and_no_pytest(tmp_path):
    suite = """
        import colorsys, shutil, struct, sys, unittest
        class Test(unittest.TestCase):
            def test_order(self): self.assertEqual(struct.pack("H", 1), b"\\1\\0")
            def test_the_current_folder_comes_last(self):
                import local
                self.assertFalse(hasattr(colorsys, "OURS"))
            def test_scripts(self):
                if sys.byteorder == "little":
                    self.assertIn("/.venv/", shutil.which("python"))
    """
    project = Project(tmp_path / "project", test_it=suite, colorsys="OURS = True", local="")
    venv.create(tmp_path / ".venv", symlinks=True)
    before = files(tmp_path / ".venv")
    arguments = ("-n1", "--import-mode=importlib", "--endian-diagnose=verdicts")
    result = project.run(*arguments, "--junitxml=junit.xml", command=ENDIAN_TEST, env=INACTIVE)
    assert "native: 3 passed\ns390x:  1 failed, 2 passed" in result.stdout
    assert project.verdicts() == {"test_order [s390x]": "s390x only"}
    assert "first differs" not in result.stdout
    assert files(tmp_path / ".venv") == before


def test_all_other_arguments_are_pytests():
    words = ["-x", "--python", "a b", "--py", "--", "--python=c", "--", "-h"]
    assert separate(words) == ["--python=a b", "--", "-x", "--py", "--python=c", "--", "-h"]
