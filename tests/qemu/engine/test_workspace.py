"""The copy of the checkout that guests see."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from endian.core.errors import HostError
from endian.qemu.engine.workspace import Workspace, find_checkout
from endian.settings import Settings

FILES = {"a.txt": "a", "data/b é.bin": "b", "data/deep/c": "c"}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def open_workspace(tmp_path):
    write(tmp_path / "my checkout", FILES)

    def open_workspace(checkout=tmp_path / "my checkout", cache=tmp_path / "cache"):
        return closing(Workspace(checkout, Settings(cache_dir=cache)))

    return open_workspace


def spoil(folder):
    """Make each kind of change. The first keeps its file's size and time."""
    before = (folder / "a.txt").stat()
    write(folder, {"a.txt": "x", "new/file": "n"})
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(folder / "data/deep")
    (folder / "data/deep").write_text("now a file")
    (folder / "data/b é.bin").unlink()


def test_each_session_starts_from_the_checkout_as_it_was(open_workspace):
    with open_workspace() as workspace:
        workspace.update()
        time.sleep(0.03)
        spoil(workspace.checkout)
        workspace.keep_originals()
        for _ in range(2):
            workspace.begin_session()
            assert contents(workspace.copy) == FILES
            time.sleep(0.03)
            spoil(workspace.copy)
            assert workspace.written() == ["a.txt", "data/deep", "new/file"]
            (workspace.copy / "new").chmod(0)


def test_a_later_run_copies_only_what_changed(open_workspace, tmp_path):
    write(tmp_path / "my checkout", {"kept": "k"})
    time.sleep(0.03)
    with open_workspace() as workspace:
        workspace.update()
        kept = (workspace.copy / "kept").stat()
        write(workspace.copy, {"left by a killed run": ""})
    spoil(workspace.checkout)
    with open_workspace() as workspace:
        workspace.update()
        assert contents(workspace.copy) == contents(workspace.checkout)
        assert (workspace.copy / "kept").stat().st_ctime_ns == kept.st_ctime_ns


def test_only_requested_reports_reach_the_checkout(open_workspace):
    with open_workspace() as workspace:
        workspace.update()
        workspace.begin_session()
        write(workspace.copy, {"out/junit.xml": "j", "html/a/index": "h", "data/snapshot": "s"})
        asked = ["out/junit.xml", "html/", "data", "a.txt", "./"]
        workspace.deliver([f"{workspace.checkout}/{name}" for name in asked] + ["/elsewhere"])
        assert contents(workspace.checkout) == FILES | {"out/junit.xml": "j", "html/a/index": "h"}
        assert contents(workspace.set_aside(["data/snapshot"])) == {"data/snapshot": "s"}


def test_environments_the_cache_and_pipes_are_shared_and_links_stay_links(open_workspace, tmp_path):
    checkout = tmp_path / "my checkout"
    write(checkout, {".venv/pyvenv.cfg": "", ".venv/lib/big": "", "__pycache__/a.pyc": ""})
    os.mkfifo(checkout / "pipe")
    (checkout / "loop").symlink_to(".")
    with open_workspace(cache=checkout / "cache") as workspace:
        workspace.update()
        assert sorted(path.name for path in workspace.shared) == [".venv", "cache", "pipe"]
        assert (workspace.copy / "loop").readlink() == Path()
        assert not any((workspace.copy / ".venv").iterdir())
        assert not (workspace.copy / "__pycache__").exists()


def test_runs_at_once_are_apart_and_a_removed_checkout_loses_its_copy(open_workspace, tmp_path):
    with open_workspace() as first, open_workspace() as second:
        assert first.folder != second.folder
    shutil.rmtree(first.checkout)
    with open_workspace(tmp_path):
        assert not first.folder.exists() and not second.folder.exists()


def test_a_checkout_that_does_not_fit_is_refused_before_it_is_copied(open_workspace):
    with open_workspace() as workspace:
        with (workspace.checkout / "vast").open("w") as file:
            file.truncate(shutil.disk_usage(workspace.folder).free + 2**30)
        with pytest.raises(HostError, match="set ENDIAN_CACHE_DIR"):
            workspace.update()
        (workspace.checkout / "vast").unlink()


def test_the_checkout_is_the_repository_but_never_the_home_folder(tmp_path, monkeypatch):
    write(tmp_path, {".git/HEAD": "", "repo/.git": "", "repo/a/setup.py": "", "b/setup.py": ""})
    monkeypatch.setenv("HOME", str(tmp_path))
    assert find_checkout(tmp_path / "repo/a") == tmp_path / "repo"
    assert find_checkout(tmp_path / "b") == tmp_path / "b"
