"""A guest sees what the user's home held before the run, and changes none of its folders."""

import shutil
from pathlib import Path

import pytest

from endian.qemu.engine.homes import GuestHome
from tests.qemu.environment.packages import write

pytestmark = pytest.mark.endian("little")

FILES = {".cache/tool/table": "old", ".tool/a.lock": "", ".netrc": "secret", "data/set": "rows"}


@pytest.fixture
def homes(tmp_path, monkeypatch):
    real = write(tmp_path / "mon répertoire", FILES)
    monkeypatch.setenv("HOME", str(real))
    home = GuestHome(tmp_path / "guest")
    home.update()
    return home, real, Path(home.variables([])["HOME"])


def test_only_what_was_there_before_the_run_is_seen(homes):
    home, real, own = homes
    write(real, {".cache/tool/new": "", ".cache/other/new": "", ".new": ""})
    (real / ".netrc").unlink()
    home.restore()
    seen = sorted(str(path.relative_to(own)) for path in own.rglob("*") if path.is_symlink())
    assert seen == [".cache/tool/table", "data"]
    assert (own / ".cache/tool/table").read_text() == "old"


def test_a_session_can_clear_a_cache_and_the_next_has_it_again(homes):
    home, real, own = homes
    shutil.rmtree(own / ".cache/tool")
    write(own, {".cache/tool/table": "big", "result": ""})
    assert home.new_documents() == ["~/result"]
    home.restore()
    assert (own / ".cache/tool/table").read_text() == "old" and not (own / "result").exists()
    assert {name: (real / name).read_text() for name in FILES} == FILES


def test_reports_are_delivered_and_the_users_own_setting_wins(homes):
    home, real, own = homes
    write(own, {".tool/report.xml": "new", ".cache/tool/page": "new"})
    assert home.deliver(own / ".tool/report.xml").read_text() == "new"
    assert home.deliver(own / ".cache/tool") == real / ".cache/tool"
    assert [(real / ".cache/tool" / n).read_text() for n in ("page", "table")] == ["new", "old"]
    assert "HOME" not in home.variables(["HOME"])
