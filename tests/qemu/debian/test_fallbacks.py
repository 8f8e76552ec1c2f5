"""Debian's public mirror, archive and snapshot service, each played by a server on loopback."""

import json
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from endian.core.errors import HostError
from endian.qemu.debian import archive, download, mirrors
from endian.qemu.debian.state import cached_release
from endian.qemu.images import ensure_image
from endian.settings import load_settings
from tests.qemu.debian.mirror import Mirror

pytestmark = pytest.mark.endian("little")

SED = "pool/main/sed_1.0-1_s390x.deb"
A_DAY_AFTER_THE_INDEX = "20261101T081005Z"


@pytest.fixture
def debian(mirror, key, tmp_path, monkeypatch):
    """`mirror` becomes the host's apt source. The public mirror and the archive are copies."""
    monkeypatch.delenv("ENDIAN_MIRROR")
    monkeypatch.setattr(mirrors, "APT_FOLDER", tmp_path)
    (tmp_path / "sources.list").write_text(
        f"deb [signed-by=/k/debian-archive-keyring.gpg] {mirror.url} bookworm main"
    )
    with ExitStack() as stack:
        public, old, snapshot = (stack.enter_context(closing(Mirror(key))) for _ in range(3))
        public.files, old.files = dict(mirror.files), dict(mirror.files)
        snapshot.files = {f"{A_DAY_AFTER_THE_INDEX}/{p}": body for p, body in mirror.files.items()}
        monkeypatch.setattr(mirrors, "PUBLIC_MIRROR", public.url)
        monkeypatch.setattr(mirrors, "ARCHIVE_MIRROR", old.url)
        monkeypatch.setattr(archive, "SNAPSHOT_MIRROR", snapshot.url + "/{date}")
        monkeypatch.setattr(download, "SNAPSHOT_PAUSES", (0,) * 5)
        yield SimpleNamespace(own=mirror, public=public, archive=old, snapshot=snapshot)


def drop(mirror, part):
    mirror.files = {path: body for path, body in mirror.files.items() if part not in path}


@pytest.mark.parametrize("lacking", ["s390x", "dists/tiny"])
def test_the_public_mirror_has_what_the_hosts_lacks(debian, lacking):
    drop(debian.own, lacking)
    with pytest.raises(HostError, match="404"):
        ensure_image(replace(load_settings(), mirror=debian.own.url))
    assert debian.public.requests == []
    assert "sed" in ensure_image(load_settings()).packages
    assert SED in debian.public.requests and debian.archive.requests == []


def test_a_mirror_that_is_down_is_reported_and_not_replaced(debian):
    debian.own.faults["InRelease"] = [503] * 9
    with pytest.raises(HostError, match="503"):
        ensure_image(load_settings())
    assert debian.public.requests == []


def test_a_suite_is_followed_into_the_archive(debian):
    ensure_image(load_settings())
    # As when long-term support begins: the suite stays, without s390x.
    del debian.own.stanzas["s390x"]
    drop(debian.own, "s390x")
    debian.own.publish()
    debian.public.files = debian.own.files
    assert "python3-numpy" in ensure_image(load_settings(), ["python3-numpy"]).packages
    assert debian.archive.downloads() == ["python3-numpy_1.0-1_s390x.deb"]
    assert cached_release(load_settings())[0] == debian.archive.url


@pytest.fixture
def old_lock(debian, cli, monkeypatch, no_settings):
    """A lock of Debian's own packages, whose s390x files have left every mirror."""
    assert cli("image", "lock").code == 0
    assert cli("image", "remove", "--all").code == 0
    monkeypatch.delenv("ENDIAN_KEYRING")
    for mirror in (debian.own, debian.public, debian.archive):
        drop(mirror, "s390x")
    return no_settings / "endian.lock"


def test_an_old_lock_gets_its_files_from_the_snapshot_of_its_date(debian, old_lock, monkeypatch):
    assert json.loads(old_lock.read_text())["date"] == "2026-10-31T08:10:05Z"
    debian.snapshot.faults[SED] = [503, "cut", 429, "cut", 504]
    running, counts = set(), []

    class Counting(dict):
        def get(self, path):
            running.add(threading.get_ident())
            time.sleep(0.02)
            counts.append(len(running))
            running.remove(threading.get_ident())
            return super().get(path)

    debian.snapshot.files = Counting(debian.snapshot.files)
    assert ensure_image(load_settings()).packages["sed"] == "1.0-1"
    assert all(name.endswith("_s390x.deb") for name in debian.snapshot.downloads())
    assert max(counts) <= 2


@pytest.mark.parametrize("reason", ["no date", "switched off", "own archive", "outage"])
def test_when_the_snapshot_service_is_not_asked(debian, old_lock, cli, monkeypatch, reason):
    if reason == "no date":
        old_lock.write_text(old_lock.read_text().replace('"date": "2026-10-31T08:10:05Z",', ""))
    elif reason == "switched off":
        monkeypatch.setenv("ENDIAN_SNAPSHOT_MIRROR", "none")
    elif reason == "own archive":
        monkeypatch.setenv("ENDIAN_KEYRING", "keys.asc")
    else:
        debian.own.faults["s390x"] = [503] * 999
    assert (cli("image", "build").code, debian.snapshot.requests) == (3, [])
