"""The user's index settings, and indexes on loopback."""

import gzip
import json
import time

import pytest

from endian import HostError, MalformedError
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.pypi.locations import index_files
from endian.qemu.environment.pypi.settings import IndexSettings, read_index_settings
from endian.qemu.environment.survey.origins import IndexAddress
from endian.qemu.environment.userbase.store import Store
from tests.qemu.environment.packages import ELF, sha256, wheel, write
from tests.qemu.environment.server import LOGIN

# Indexes are read only on the host.
pytestmark = pytest.mark.endian("little")


def index_of(server, login=""):
    tier = [IndexAddress(server.url.replace("//", f"//{login}"))]
    return PythonIndexes(lambda: IndexSettings([tier], tier))


def versions(index, name):
    return [str(release.version) for release in index.listing(name).releases]


@pytest.mark.parametrize("form", ["html", "json"])
def test_a_wheel_comes_from_an_index_with_a_login(serve, tmp_path, form):
    file = wheel(tmp_path, "a-b", "1.0", files={"a_b/tool": ELF, "a_b-1.0.data/purelib/c.py": ""})
    url, digest, server = f"../../{file.name}", sha256(file), serve(LOGIN)
    entry = {"url": url, "hashes": {"sha256": digest}, "requires-python": ">=3"}
    page = {
        "html": f'<a href="{url}#sha256={digest}" data-requires-python="&gt;=3">a</a><a href="..">',
        "json": json.dumps({"files": [entry]}),
    }[form]
    server.pages = {"/simple/a-b/": [503, page.encode()], f"/{file.name}": file.read_bytes()}
    index = index_of(server, "me:p%40ss@")
    [release] = index.listing("a-b").releases
    assert release.link == Link(f"http://127.0.0.1:{server.server_port}/{file.name}", digest, ">=3")
    folder = Store(tmp_path / "store", index).wheel(release.link)
    assert (folder / "c.py").exists()
    assert [path.name for path in (folder / "a_b").iterdir()] == ["__init__.py"]
    assert (versions(index, "other"), index.failed) == ([], False)


def test_a_refusal_of_one_name_leaves_the_index_in_use(serve, tmp_path):
    server = serve()
    server.offer(wheel(tmp_path, "b", "1"))
    server.pages["/simple/a/"] = 403
    index = index_of(server)
    assert index.listing("a").failures == [f"{server.url} could not be read (HTTP 403 Forbidden)"]
    assert (versions(index, "b"), index.listing("b").failures) == (["1"], [])


def test_a_busy_index_is_given_the_time_that_it_asks_for(serve, tmp_path):
    server = serve()
    server.offer(wheel(tmp_path, "a", "1"))
    server.pages["/simple/a/"] = [(429, {"Retry-After": "1"}), server.pages["/simple/a/"]]
    index = index_of(server)
    index.listing("warm-up")
    start = time.monotonic()
    assert versions(index, "a") == ["1"]
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_a_login_survives_a_redirect(serve, tmp_path, monkeypatch, place):
    server = serve(LOGIN)
    server.offer(wheel(tmp_path, "a", "1"))
    server.pages |= {
        "/moved/": server.pages["/simple/a/"],
        "/simple/a/": (301, {"Location": "/moved/"}),
    }
    netrc = "machine 127.0.0.1 login me password p@ss\n" * (place == "netrc")
    (write(tmp_path, {".netrc": netrc}) / ".netrc").chmod(0o644)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NETRC", raising=False)
    assert versions(index_of(server, "me:p%40ss@" * (place == "url")), "a") == ["1"]


@pytest.mark.parametrize("trusted", [False, True])
def test_plain_http_needs_a_trusted_host_as_in_pip(world, public, serve, monkeypatch, trusted):
    # The index has a name that is not loopback's, so a proxy on loopback answers for it.
    proxy = serve()
    proxy.offer(wheel(world.folder, "a", "1"))
    proxy.pages = {f"http://index.invalid{path}": page for path, page in proxy.pages.items()}
    monkeypatch.setenv("PIP_PROXY", proxy.url.removesuffix("/simple"))
    listed = "-i http://index.invalid/simple\na\n" + "--trusted-host index.invalid" * trusted
    if trusted:
        assert world.project({"requirements.txt": listed}) == {"a": "1 wheel"}
    else:
        with pytest.raises(HostError, match="plain HTTP only with a --trusted-host"):
            world.project({"requirements.txt": listed})
        assert proxy.asked == []


@pytest.mark.parametrize(("digest", "message"), [("00", "SHA-256"), (None, "is damaged")])
def test_a_bad_download_is_refused_and_not_kept(serve, tmp_path, digest, message):
    server = serve()
    server.pages = {"/a-1-py3-none-any.whl": b"cut sho"}
    link = Link(f"http://127.0.0.1:{server.server_port}/a-1-py3-none-any.whl", digest)
    with pytest.raises(HostError, match=message):
        Store(tmp_path, index_of(server)).wheel(link)
    assert not any(path.is_dir() for path in (tmp_path / "packages").iterdir())


@pytest.mark.parametrize(
    "page",
    [
        gzip.compress(b"<html>", mtime=0)[:10] + b"\xff" * 20,
        b'{"files": 3}',
        b'{"files": [{"url": "a-1.tar.gz", "hashes": 3}]}',
        b'{"files": [{"url": "a-1.tar.gz", "hashes": {}, "requires-python": 3.8}]}',
        b'{"files": ' + b"[" * 100_000,
    ],
    ids=["bad gzip", "no list", "no hashes", "a number", "deep"],
)
def test_an_index_that_answers_nonsense_is_named(serve, page):
    server = serve()
    server.pages = {"/simple/a/": page}
    [reason] = index_of(server).listing("a").failures
    assert reason.startswith(f"{server.url} could not be read (its answer is not ")


def test_markup_that_pythons_parser_may_assert_on(serve):
    server = serve()
    server.pages = {"/simple/a/": b"<![foo]>"}
    assert versions(index_of(server), "a") == []


def test_a_refusing_index_is_named_without_its_password(serve, monkeypatch):
    monkeypatch.setattr("unearth.auth.KEYRING_DISABLED", True)
    server = serve(LOGIN)
    failures = index_of(server, "me:wrong@").listing("a").failures
    assert failures == [f"{server.url} could not be read (HTTP 401 Unauthorized)"]


@pytest.mark.parametrize(
    "text", ["[tool.uv.index]\nurl = 'x'", "tool.uv.index-url = 3", "tool.uv.index = [{url = 3}]"]
)
def test_uv_settings_of_the_wrong_form_are_named(tmp_path, text):
    with pytest.raises(MalformedError, match=r"pyproject\.toml: a table or list has the wrong"):
        read_index_settings(write(tmp_path, {"pyproject.toml": text}))


def test_a_broken_uv_toml_is_not_passed_over(tmp_path):
    with pytest.raises(MalformedError, match=r"uv\.toml: not valid TOML"):
        read_index_settings(write(tmp_path, {"uv.toml": "index-url = http://127.0.0.1/"}))


def test_the_settings_are_pips_after_uvs(tmp_path, public, monkeypatch):
    files = {
        "env/pip.conf": "[global]\nindex-url = http://127.0.0.1/pip\n[install]\ntimeout = 7\n",
        "pyproject.toml": "[[tool.uv.index]]\nurl = 'http://127.0.0.1/uv'\n",
    }
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("UV_INDEX", "named=http://127.0.0.1/variable?a=b")
    options = ["--find-links", f"{tmp_path}/wheels"]
    found = read_index_settings(write(tmp_path, files), options, str(tmp_path / "env"))
    assert [tier[0].url.rpartition("/")[2] for tier in found.tiers if tier] == [
        "variable?a=b",
        "uv",
        "pip",
    ]
    assert (found.timeout, found.find_links[-1]) == (7, f"{tmp_path.as_uri()}/wheels")


def test_a_user_with_no_home_has_the_other_settings(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert tmp_path / "pip.conf" in index_files(str(tmp_path))
