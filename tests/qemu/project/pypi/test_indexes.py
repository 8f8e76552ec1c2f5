"""The user's index settings, and indexes on loopback."""

import gzip
import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from endian import HostError, MalformedError
from endian.qemu.project.pypi import settings as index_settings
from endian.qemu.project.pypi.indexes import PythonIndexes
from endian.qemu.project.pypi.pages import Link
from endian.qemu.project.pypi.settings import IndexSettings, read_index_settings
from endian.qemu.project.userbase.store import Store
from tests.qemu.project.packages import ELF, sha256, wheel, write


@pytest.fixture
def server():
    """Serves `pages`, each a body or a list of answers to give in turn, to one user."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = running.pages.get(self.path, 404)
            page = page.pop(0) if isinstance(page, list) else page
            if self.headers["Authorization"] != "Basic bWU6cEBzcw==":
                page = 401
            self.send_response(page if isinstance(page, int) else 200)
            if isinstance(page, bytes) and page.startswith(b"\x1f\x8b"):
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(b"" if isinstance(page, int) else page)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.pages = {}
        running.url = f"http://me:p%40ss@127.0.0.1:{running.server_port}/simple"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def index_of(url):
    return PythonIndexes(lambda: IndexSettings(indexes=[url]))


@pytest.mark.parametrize("form", ["html", "json"])
def test_a_wheel_comes_from_a_private_index(server, tmp_path, form):
    file = wheel(tmp_path, "a-b", "1.0", files={"a_b/tool": ELF, "a_b-1.0.data/purelib/c.py": ""})
    url, digest = f"../../{file.name}", sha256(file)
    entry = {"url": url, "hashes": {"sha256": digest}, "requires-python": ">=3"}
    page = {
        "html": f'<a href="{url}#sha256={digest}" data-requires-python="&gt;=3">a</a><a href="..">',
        "json": json.dumps({"files": [entry]}),
    }[form]
    server.pages = {"/simple/a-b/": [503, page.encode()], f"/{file.name}": file.read_bytes()}
    index = index_of(server.url)
    [release] = index.releases("a-b")
    assert release.link == Link(f"http://127.0.0.1:{server.server_port}/{file.name}", digest, ">=3")
    folder = Store(tmp_path / "store", index).wheel(release.link)
    assert (folder / "c.py").exists()
    assert [path.name for path in (folder / "a_b").iterdir()] == ["__init__.py"]
    assert (index.releases("other"), index.failures) == ([], {})


@pytest.mark.parametrize(("digest", "message"), [("00", "has SHA-256"), (None, "is damaged")])
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, digest, message):
    server.pages = {"/a-1-py3-none-any.whl": b"cut sho"}
    link = Link(f"http://127.0.0.1:{server.server_port}/a-1-py3-none-any.whl", digest)
    with pytest.raises(HostError, match=message):
        Store(tmp_path, index_of(server.url)).wheel(link)
    assert not any(path.is_dir() for path in (tmp_path / "packages").iterdir())


@pytest.mark.parametrize(
    "page",
    [
        gzip.compress(b"<html>" * 100, mtime=0)[:-12],
        gzip.compress(b"<html>", mtime=0)[:10] + b"\xff" * 20,
        b'{"message": "log in"}',
        b'{"files": 3}',
        b'{"files": [{"url": "a-1.tar.gz", "hashes": null}]}',
        b'{"files": [{"url": "a-1.tar.gz", "hashes": {}, "requires-python": 3.8}]}',
        b'{"files": ' + b"[" * 100_000,
    ],
    ids=["cut gzip", "bad gzip", "other JSON", "no list", "no hashes", "a number", "deep"],
)
def test_an_index_that_answers_nonsense_is_named(server, page):
    server.pages = {"/simple/a/": page}
    index = index_of(server.url)
    assert index.releases("a") == []
    [reason] = index.failures.values()
    assert re.match("its answer is not (valid gzip|a list of files)", reason)


@pytest.mark.parametrize(
    "text", ["[tool.uv.index]\nurl = 'x'", "tool.uv.index-url = 3", "tool.uv.index = [{url = 3}]"]
)
def test_uv_settings_of_the_wrong_form_are_named(tmp_path, text):
    with pytest.raises(MalformedError, match=r"pyproject\.toml: uv's index settings"):
        read_index_settings(write(tmp_path, {"pyproject.toml": text}))


def test_markup_that_pythons_parser_may_assert_on(server):
    server.pages = {"/simple/a/": b"<![foo]>"}
    assert index_of(server.url).releases("a") == []


def test_a_broken_uv_toml_is_not_passed_over(tmp_path):
    with pytest.raises(MalformedError, match=r"uv\.toml: not valid TOML"):
        read_index_settings(write(tmp_path, {"uv.toml": "index-url = http://127.0.0.1/"}))


def test_a_refusing_index_is_named_without_its_password(server):
    index = index_of(server.url.replace("p%40ss", "wrong"))
    assert index.releases("a") == []
    assert index.failures == {f"http://127.0.0.1:{server.server_port}/simple": "Unauthorized"}


@pytest.mark.endian("little")
def test_the_settings_are_pips_under_uvs(tmp_path, monkeypatch):
    files = {
        "pip.conf": "[global]\nindex-url = http://127.0.0.1/pip\n[install]\ntimeout = 7\n",
        "pyproject.toml": b"# caf\xe9\n[[tool.uv.index]]\nurl = 'http://127.0.0.1/uv'\n",
    }
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path, files) / "pip.conf"))
    monkeypatch.setenv("UV_INDEX", "named=http://127.0.0.1/variable")
    for name in ("PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "PIP_TIMEOUT", "PIP_NO_INDEX"):
        monkeypatch.delenv(name, raising=False)
    found = read_index_settings(tmp_path, ["--find-links", "wheels"])
    assert (found.indexes[0], found.timeout) == ("http://127.0.0.1/pip", 7)
    assert found.indexes[-2:] == ["http://127.0.0.1/uv", "http://127.0.0.1/variable"]
    assert found.find_links[-1] == "wheels"


@pytest.mark.endian("little")
def test_an_environment_without_pip_borrows_pythons(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    real = index_settings.importlib.util.find_spec
    monkeypatch.setattr(sys, "executable", str(tmp_path / "env/bin/python"))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != "pip" and real(name))
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1/simple")
    if not Path(index_settings._spare_pip()).is_file():
        pytest.skip("this Python came without a wheel of pip")
    assert read_index_settings(tmp_path).indexes[0] == "http://127.0.0.1/simple"
