"""Finding the project's interpreter."""

import sys
from pathlib import Path

import pytest

from endian import MalformedError
from endian.qemu.interpreter import Interpreter, find_python

pytestmark = pytest.mark.endian("little")


def environment(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/python").symlink_to(sys.executable)
    return folder


def test_the_order_of_environments(tmp_path, monkeypatch):
    def found(given=None):
        return Path(find_python(given)).parts[-3]

    member = tmp_path / "workspace/packages/member"
    member.mkdir(parents=True)
    monkeypatch.chdir(member)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("PATH", str(environment(tmp_path / "on path") / "bin"))
    assert found() == "on path"
    (environment(tmp_path / "conda base") / "condabin").mkdir()
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda base"))
    assert found() == "conda base"
    environment(tmp_path / "workspace/.venv")
    assert found() == ".venv"
    monkeypatch.setenv("VIRTUAL_ENV", str(environment(tmp_path / "active")))
    assert found() == "active"
    assert found(str(environment(tmp_path / "given"))) == "given"
    with pytest.raises(MalformedError, match="'missing' is no interpreter"):
        found("missing")
    with pytest.raises(MalformedError, match="is no interpreter"):
        found("~no-such-user/env")


def test_an_interpreter_describes_itself_whatever_the_working_directory_holds(
    tmp_path, monkeypatch
):
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    described = Interpreter.of(sys.executable)
    assert (described.prefix, described.version) == (sys.prefix, Interpreter.current().version)
    with pytest.raises(MalformedError, match="does not run as Python"):
        Interpreter.of("true")
