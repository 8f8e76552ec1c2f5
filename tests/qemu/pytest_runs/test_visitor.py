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

from endian.cli.test import find_python, separate
from tests.qemu.pytest_runs.pytest_sessions import (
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
    def test_nothing_leaks(): assert not any(map(find_spec, ["numpy", "rich", "resolvelib"]))
    @pytest.mark.endian("little")
    def test_the_projects_own_endian():
        import endian
        assert endian.NAME == "endian"
"""


def files(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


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
        (tmp_path / "pids").unlink()
    assert (tmp_path / "cleaned").exists()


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


def test_the_projects_interpreter_needs_only_pytest_and_python_310():
    due, seen, foreign = ["endian", "endian.qemu.plugin"], set(), set()
    while due:
        name = due.pop()
        if name in seen or name.endswith(".launcher"):
            continue
        seen.add(name)
        tree = ast.parse(Path(find_spec(name).origin).read_text(), feature_version=(3, 10))
        # The package's own lazy names are imported only for type checkers.
        for node in tree.body if name == "endian" else ast.walk(tree):
            if isinstance(node, ast.Import):
                foreign.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("endian"):
                due.append(node.module)
                if find_spec(node.module).submodule_search_locations:
                    due += filter(find_spec, (f"{node.module}.{a.name}" for a in node.names))
            elif isinstance(node, ast.ImportFrom):
                foreign.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert "endian.qemu.pytest_runs.verdicts.judge" in seen
    # rich draws only the steps of a build, which endian's own interpreter runs.
    tops = {name.partition(".")[0] for name in foreign}
    assert tops - sys.stdlib_module_names <= {"pytest", "_pytest", "rich"}
    assert not foreign & {"tomllib", "typing.Self", "enum.StrEnum", "datetime.UTC"}


def test_an_interpreter_without_pytest(tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    result = Project(tmp_path).run(command=ENDIAN_TEST, env=INACTIVE)
    assert result.returncode == 2
    assert f"{tmp_path}/.venv/bin/python cannot import pytest" in result.stdout


def test_the_choice_of_interpreter(tmp_path, monkeypatch, cli):
    for name in (".venv", "active", "conda"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin/python").symlink_to(sys.executable)
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))

    def chosen(given=None):
        return Path(find_python(given)).parts[-3]

    assert (chosen(), chosen("../.venv"), chosen("../conda/bin/python")) == (
        "active",
        ".venv",
        "conda",
    )
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert chosen() == "conda"
    (tmp_path / "conda/condabin").mkdir()
    assert chosen() == ".venv"
    result = cli("test", "--python", "nowhere")
    assert result.code == 2 and "'nowhere' is no interpreter" in result.err


def test_all_other_arguments_are_pytests():
    words = ["-x", "--python", "a b", "--py", "--", "--python=c", "--", "-h"]
    assert separate(words) == ["--python=a b", "--", "-x", "--py", "--python=c", "--", "-h"]
