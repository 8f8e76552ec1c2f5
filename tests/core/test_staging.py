import os

import pytest

from endian.core.staging import StagedFile


@pytest.fixture(autouse=True, params=["nameless", "named"])
def staging(request, monkeypatch):
    """Not every system or file system has O_TMPFILE."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.parametrize("name", ["m", "m" * 255], ids=["short", "longest"])
def test_the_target_changes_only_when_published(tmp_path, name):
    target = tmp_path / name
    target.write_bytes(b"old")
    with StagedFile(target) as staged:
        staged.file.write(b"new")
        staged.finish()
        assert target.read_bytes() == b"old"
        staged.publish()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("finished", [False, True])
def test_what_is_not_published_leaves_no_trace(tmp_path, finished):
    with StagedFile(tmp_path / "m") as staged:
        staged.file.write(b"half")
        if finished:
            staged.finish()
    assert list(tmp_path.iterdir()) == []


def test_the_file_has_the_mode_of_any_other(tmp_path):
    (tmp_path / "plain").touch()
    with StagedFile(tmp_path / "m") as staged:
        staged.publish()
    assert (tmp_path / "m").stat().st_mode == (tmp_path / "plain").stat().st_mode
