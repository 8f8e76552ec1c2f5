import shutil

import pytest

from endian.qemu import cache


def fill(folder):
    (folder / "é dir/empty").mkdir(parents=True)
    (folder / "é dir/file").write_text("content")
    (folder / "link").symlink_to("nowhere")


def offline(folder):
    raise ConnectionError


@pytest.mark.parametrize("lost", ["é dir/file", "é dir/empty", "é dir", "link", "."])
def test_what_a_cleaner_deleted_is_made_again(tmp_path, lost):
    entry = cache.publish_sealed(tmp_path / "entry", fill)
    before = sorted(entry.rglob("*"))
    shutil.rmtree(entry / lost) if (entry / lost).is_dir() else (entry / lost).unlink()
    assert not cache.intact(entry)
    assert sorted(cache.publish_sealed(entry, fill).rglob("*")) == before


def test_a_copied_or_grown_entry_is_whole(tmp_path):
    cache.publish_sealed(tmp_path / "one/entry", fill)
    shutil.copytree(tmp_path / "one", tmp_path / "two", symlinks=True)
    (tmp_path / "two/entry/more").touch()
    assert (cache.publish_sealed(tmp_path / "two/entry", offline) / "more").exists()
