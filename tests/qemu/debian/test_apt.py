"""Debian's mirrors, found and reached as the host's apt would."""

import gzip
import json
import lzma
import shutil
from contextlib import closing

import pytest

from endian.qemu.debian import mirrors
from endian.qemu.debian.mirrors import ARCHIVE_MIRROR, PUBLIC_MIRROR, mirror_candidates
from endian.qemu.images import ensure_image
from endian.settings import Settings, load_settings
from tests.qemu.debian.mirror import Mirror

host_side = pytest.mark.endian("little")
needs_apt = pytest.mark.skipif(not shutil.which("apt-config"), reason="needs apt")

VENDOR = "deb [signed-by=/k/vendor.gpg] https://vendor.example/debian bookworm main\n"
DEB822 = (
    "Types: deb\nURIs: http://off.example/debian\nSuites: sid\nComponents: main\nEnabled: no\n\n"
    "Types: deb\nURIs: http://s.example/debian-security\nSuites: trixie-security\n"
    "Components: main\n\n"
    "Types: deb deb-src\n# URIs: http://no.example\nURIs: http://good.example/pool/\n"
    "Suites: trixie trixie-updates\nComponents: main\nSigned-By: /k/debian-archive-keyring.gpg\n"
)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, []),
        ({"a.list": "deb http://u.example/ubuntu noble main\n" + VENDOR}, []),
        ({"a.list": VENDOR.replace("vendor.gpg", "x-debian-archive-key.gpg")}, []),
        ({"a.list": "deb http://v.example/debian sid x # not main"}, []),
        ({"b.sources.bak": DEB822, "b c.sources": DEB822}, []),
        (
            {"a.list": "deb http://v.example/debian sid main # é", "b.sources": DEB822},
            ["http://good.example/pool"],
        ),
        (
            {"a.list": "#deb http://no/debian sid main\ndeb http://m.example/debian sid main"},
            ["http://m.example/debian"],
        ),
    ],
)
def test_the_mirror_comes_from_the_hosts_debian_source(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(mirrors, "APT_FOLDER", tmp_path)
    (tmp_path / "sources.list.d").mkdir()
    for name, text in files.items():
        (tmp_path / "sources.list.d" / name).write_text(text, "latin-1", newline="\r\n")
    assert mirror_candidates(Settings(cache_dir=tmp_path)) == [
        *expected,
        PUBLIC_MIRROR,
        ARCHIVE_MIRROR,
    ]
    assert mirror_candidates(Settings(cache_dir=tmp_path, mirror="http://set")) == ["http://set"]


@host_side
def test_a_vendor_that_looks_like_debian_is_told_by_its_signature(
    mirror, key, tmp_path, monkeypatch
):
    monkeypatch.delenv("ENDIAN_MIRROR")
    monkeypatch.setattr(mirrors, "APT_FOLDER", tmp_path)
    monkeypatch.setattr(mirrors, "PUBLIC_MIRROR", "file:///nowhere")
    monkeypatch.setattr(mirrors, "ARCHIVE_MIRROR", "file:///nowhere")
    with closing(Mirror(type(key).generate("Vendor"))) as vendor:
        vendor.add_base()
        vendor.publish()
        lines = [f"deb {each.url} bookworm main\n" for each in (vendor, mirror)]
        (tmp_path / "sources.list").write_text("".join(lines))
        ensure_image(load_settings())
        assert "python3-numpy" in ensure_image(load_settings(), ["python3-numpy"]).packages
    assert vendor.requests == ["dists/tiny/InRelease"]


@host_side
@needs_apt
@pytest.mark.parametrize(
    ("text", "proxied"),
    [
        ('Acquire::http::Proxy "{0}";', True),
        ('// A comment\nAcquire {{ HTTP {{ Proxy::127.0.0.1 "{0}"; }}; }};', True),
        ('Acquire::http::Proxy "{0}"; Acquire::http::Proxy::127.0.0.1 "DIRECT";', False),
        ('Acquire::http::Proxy-Auto-Detect "{1}";', True),
    ],
)
def test_apts_proxy_applies(mirror, settings, key, tmp_path, text, proxied):
    with closing(Mirror(key)) as proxy:
        proxy.files = {f"{mirror.url}/{path}": body for path, body in mirror.files.items()}
        address, detector = proxy.url.removesuffix("/debian"), tmp_path / "detect"
        detector.write_text(f"#!/bin/sh\necho {address}\n")
        detector.chmod(0o755)
        (tmp_path / "apt/apt.conf.d/01proxy").write_text(text.format(address, detector))
        ensure_image(settings)
    assert (bool(proxy.requests), bool(mirror.requests)) == (proxied, not proxied)


@host_side
@needs_apt
@pytest.mark.parametrize(
    ("machine", "sent"),
    [
        ("http://127.0.0.1", True),
        ("http://127.0.0.1:{}/debian", True),
        ("http://127.0.0.1:{}/other", False),
        ("http://127.0.0.1:1", False),
        ("127.0.0.1", False),  # That is for https alone.
    ],
)
def test_apts_logins_apply(mirror, settings, tmp_path, machine, sent):
    (tmp_path / "apt/auth.conf.d").mkdir()
    entry = f"machine {machine.format(mirror.server.server_port)}\nlogin me password p#ss"
    (tmp_path / "apt/auth.conf.d/a.conf").write_text(f"machine other login x password y\n{entry}")
    ensure_image(settings)
    assert mirror.logins == {"Basic bWU6cCNzcw==" if sent else None}


@host_side
@pytest.mark.parametrize("xz", ["unlisted", "listed but absent"])
def test_gzip_serves_where_there_is_no_xz(mirror, settings, xz):
    mirror.publish(
        forms={"gz": gzip.compress} | ({} if xz == "unlisted" else {"xz": lzma.compress})
    )
    mirror.files = {path: body for path, body in mirror.files.items() if path[-3:] != ".xz"}
    assert ensure_image(settings).packages["sed"] == "1.0-1"


@host_side
def test_the_plain_path_serves_where_by_hash_is_forbidden(mirror, settings):
    mirror.faults["by-hash"] = [403] * 9
    assert ensure_image(settings).packages["sed"] == "1.0-1"
    assert len(mirror.faults["by-hash"]) == 7


@host_side
@pytest.mark.parametrize("alias", ["stable", "testing"])
def test_an_alias_stands_for_its_suite(mirror, cli, monkeypatch, alias):
    # What is known of bookworm: another package holds the emulator, and there is no ml_dtypes.
    mirror.add("qemu-user-static", {"usr/bin/qemu-s390x-static": b"#!static"})
    mirror.publish(codename="bookworm", header=f"Suite: {alias}\n")
    mirror.files = {path.replace("/tiny/", f"/{alias}/"): b for path, b in mirror.files.items()}
    monkeypatch.setenv("ENDIAN_IMAGE", alias)
    for _ in ("with no lock", "with one"):
        (image,) = json.loads(cli("image", "build", "--json").out)["images"]
        assert (image["suite"], "python3-ml-dtypes" in image["packages"]) == ("bookworm", False)
        assert "packages of Debian bookworm" in cli("image", "lock").out
