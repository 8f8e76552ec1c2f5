import json
import venv
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endian.core.errors import EndianError, MalformedError, UnsupportedError
from endian.qemu.debian.download import Downloader, MirrorError, SnapshotSource
from endian.qemu.debian.index import Package
from endian.qemu.debian.lock import Lock, format_lock, parse_lock
from endian.qemu.images import ensure_image
from endian.settings import load_settings
from tests.qemu.debian.mirror import Mirror

host_side = pytest.mark.endian("little")

VERSION_1 = b"""{
  "endian-lock": 1,
  "suite": "forky",
  "packages": {
    "s390x": [
      {"name": "sed", "version": "1:4.9-2+b1", "architecture": "s390x", \
"filename": "pool/main/s/sed/sed_4.9-2+b1_s390x.deb", \
"sha256": "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", \
"size": 331, "depends": "libc6 (>= 2.38) | musl", "provides": ""}
    ]
  }
}
"""
SED = Package(
    "sed",
    "1:4.9-2+b1",
    "s390x",
    "pool/main/s/sed/sed_4.9-2+b1_s390x.deb",
    "0123456789abcdef" * 4,
    331,
    "libc6 (>= 2.38) | musl",
)


def test_version_1_is_read_and_written():
    assert parse_lock(VERSION_1) == Lock("forky", {"s390x": (SED,)})
    assert format_lock(Lock("forky", {"s390x": [SED]})) == VERSION_1


def test_a_date_is_one_more_key_of_version_1():
    dated = VERSION_1.replace(b'"forky",', b'"forky",\n  "date": "2026-10-31T08:10:05Z",')
    lock = Lock("forky", {"s390x": (SED,)}, datetime(2026, 10, 31, 8, 10, 5, tzinfo=UTC))
    assert (parse_lock(dated), format_lock(lock)) == (lock, dated)
    for bad in (b"2026-13-31", b"../../../."):
        with pytest.raises(MalformedError, match="not a valid date"):
            parse_lock(dated.replace(b"2026-10-31", bad))


def test_a_lock_saved_on_windows():
    assert parse_lock(b"\xef\xbb\xbf" + VERSION_1.replace(b"\n", b"\r\n")).packages["s390x"] == (
        SED,
    )


def test_a_newer_lock_is_refused():
    with pytest.raises(UnsupportedError, match=r"version 2.*upgrade"):
        parse_lock(b'{"endian-lock": 2}')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b"[" * 200_000, "not JSON"),
        (b'{"endian-lock": ' + b"9" * 5000 + b"}", "not JSON"),
        (b"\xff\xfe\x00", "not JSON"),
        (b"{\n<<<<<<< HEAD\n", "merge conflict"),
        (b'{"endian-lock": true}', 'no "endian-lock" version'),
        (VERSION_1.replace(b"pool/main", b"../main"), "package sed: .* not a valid filename"),
        (VERSION_1.replace(b'"0123', b'"../3'), "not a valid sha256"),
        (VERSION_1.replace(b"331", b"-1"), "size must be"),
        (VERSION_1.replace(b'"version"', b'"v"'), "version is missing"),
    ],
    ids=range(10),
)
def test_a_bad_lock_says_what_is_wrong(content, message):
    with pytest.raises(MalformedError, match=message):
        parse_lock(content)


@given(st.integers(0, len(VERSION_1)), st.integers(0, 12), st.binary(max_size=4))
def test_any_edit_gives_a_lock_that_round_trips_or_an_error(start, length, insert):
    with suppress(EndianError):
        lock = parse_lock(VERSION_1[:start] + insert + VERSION_1[start + length :])
        assert json.loads(format_lock(lock))["suite"] == lock.suite


@pytest.fixture
def locked(mirror, cli, no_settings):
    """A project whose lock names sed 1.0-1, and a mirror that has moved on to sed 2."""
    assert cli("image", "lock").code == 0
    before = dict(mirror.files)
    mirror.add("sed", version="2")
    mirror.publish()
    mirror.requests.clear()
    return before


@host_side
def test_a_build_follows_the_lock_without_reading_an_index(mirror, locked):
    mirror.files |= locked
    settings = load_settings()
    image = ensure_image(settings, ["python3-numpy", "python3-onnxruntime"])
    twin = ensure_image(settings, image.requested, architecture=image.host)
    assert image.packages["sed"] == twin.packages["sed"] == "1.0-1"
    assert all(path.endswith(".deb") for path in mirror.requests)


@host_side
def test_a_locked_file_that_is_gone_is_named(locked, cli):
    result = cli("image", "build")
    assert result.code == 3
    assert all(t in result.err for t in ("sed_1.0-1_s390x.deb", "ENDIAN_SNAPSHOT_MIRROR"))


@host_side
def test_a_snapshot_mirror_supplies_only_what_is_gone(locked, cli, key):
    snapshot = Mirror(key)
    try:
        snapshot.files = locked
        snapshot.faults["sed"] = ["flip"]
        assert "SHA-256" in cli("image", "build", "--snapshot-mirror", snapshot.url).err
        result = cli("image", "build", "--snapshot-mirror", snapshot.url, "--json")
    finally:
        snapshot.close()
    assert json.loads(result.out)["images"][0]["packages"]["sed"] == "1.0-1"
    assert set(snapshot.downloads()) == {"sed_1.0-1_s390x.deb"}


@host_side
def test_a_cancelled_download_does_not_turn_to_the_next_mirror(mirror):
    downloader = Downloader([mirror.url], SnapshotSource(f"{mirror.url}/snapshot", named=True))
    downloader.cancel()
    with pytest.raises(MirrorError, match="cancelled") as failure:
        downloader.read("pool/main/sed_1.0-1_s390x.deb")
    assert f"{mirror.url}/snapshot" not in str(failure.value)


@host_side
def test_locking_again_moves_on_and_keeps_the_hosts(mirror, locked, cli, no_settings):
    assert cli("image", "lock", "--host", "arm64", "--host", "amd64").code == 0
    first = (no_settings / "endian.lock").read_bytes()
    assert cli("image", "lock").code == 0
    assert (no_settings / "endian.lock").read_bytes() == first
    assert set(parse_lock(first).packages) == {"amd64", "arm64", "s390x"}
    assert mirror.url.encode() not in first
    assert ensure_image(load_settings()).packages["sed"] == "2"


@host_side
def test_a_dropped_optional_package_fails_only_those_who_name_it(mirror, cli):
    for name in ("python3-onnxruntime", "python3-ml-dtypes"):
        del mirror.stanzas["s390x"][name]
    mirror.publish()
    assert [cli("image", action).code for action in ("lock", "build")] == [0, 0]
    assert "python3-grpcio" in ensure_image(load_settings(), ["python3-grpcio"]).packages
    assert cli("image", "lock", "--package", "python3-onnxruntime").code == 3


@host_side
def test_a_lock_follows_the_projects_python(mirror, cli, no_settings, monkeypatch):
    asked = []

    def debian_needs(settings, host):
        asked.append(str(host.prefix))
        return [], []

    monkeypatch.setattr("endian.qemu.environment.provision.debian_needs", debian_needs)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    (no_settings / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n')
    folders = [no_settings / ".venv", no_settings / "other"]
    for folder in folders:
        venv.create(folder, symlinks=True)
    assert [cli("image", "lock", *more).code for more in ([], ["--python=other"])] == [0, 0]
    assert asked == list(map(str, folders))


@host_side
def test_a_failed_lock_leaves_the_old_one(locked, cli, no_settings):
    before = (no_settings / "endian.lock").read_bytes()
    assert cli("image", "lock", "--package", "nonesuch").code == 3
    assert [path.read_bytes() for path in no_settings.iterdir()] == [before]


@host_side
@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--package", "git"], 3, "endian.lock has no s390x package git; "),
        (["--image", "bookworm"], 2, "it locks tiny, but the image is bookworm"),
        (["--lock", "absent.lock"], 2, "cannot read the lock"),
        (["--refresh"], 2, "fixes the packages"),
    ],
)
def test_what_a_lock_does_not_allow(locked, cli, options, code, message):
    result = cli("image", "build", *options)
    assert (result.code, message in result.err) == (code, True)
