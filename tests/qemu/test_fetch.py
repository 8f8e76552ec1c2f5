"""The HTTP client, against servers on loopback."""

import gzip
import io
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("httpx2")
import httpx2

from endian.qemu import fetch
from endian.qemu.fetch import Fetcher, FetchError

pytestmark = pytest.mark.endian("little")

ABC_SHA256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


def read(url, *checks, **options):
    Fetcher(**options).save(url, file := io.BytesIO(), *checks)
    return file.getvalue()


def answer(status=200, body=b"abc", **headers):
    headers = {"Content_Length": len(body), "Connection": "close", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Reason\r\n{lines}\r\n".encode() + body


@pytest.fixture(autouse=True)
def direct_and_quick(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(fetch, "RETRY_PAUSES", (0, 0, 0))


@pytest.fixture
def serve():
    """Serves answers in turn, the last for ever. A list is sent piece by piece."""
    servers = []

    def start(*answers, certificate=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append((self.path, self.headers["Authorization"]))
                reply = answers[min(len(server.seen), len(answers)) - 1]
                with suppress(OSError):
                    for piece in reply if isinstance(reply, list) else [reply]:
                        self.wfile.write(piece)
                        time.sleep(0.02)

            def do_CONNECT(self):
                """Plays both the proxy and the host behind it."""
                server.seen.append((f"CONNECT {self.path}", None))
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with suppress(OSError), server.tls.wrap_socket(self.request, True) as inner:
                    inner.recv(65536)
                    inner.sendall(answers[0])

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http{'s' if certificate else ''}://{server.host}"
        if certificate:
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.load_cert_chain(certificate)
            server.socket = server.tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    path.write_bytes(subprocess.check_output([*command.split(), *names], stderr=subprocess.DEVNULL))
    return str(path)


@pytest.mark.parametrize("fault", [answer(429), answer(503), answer()[:-1], b""])
def test_passing_faults_are_tried_again(serve, fault):
    assert read(serve(fault, fault, answer()).url) == b"abc"
    progress, file = [], io.BytesIO()
    Fetcher().save(serve(fault, answer()).url, file, ABC_SHA256, 3, advance=progress.append)
    assert (file.getvalue(), sum(progress)) == (b"abc", 3)


@pytest.mark.parametrize(("asked", "waited"), [("7", 7), (30, 30), ("9999", 60), ("soon", 0)])
def test_retry_after_sets_the_pause(serve, monkeypatch, asked, waited):
    header = formatdate(time.time() + asked, usegmt=True) if isinstance(asked, int) else asked
    fetcher, pauses = Fetcher(), []
    monkeypatch.setattr(fetcher.cancelled, "wait", pauses.append)
    fetcher.save(serve(answer(429, Retry_After=header), answer()).url, io.BytesIO(), ABC_SHA256)
    assert pauses == [pytest.approx(waited, abs=3)]


@pytest.mark.parametrize(("status", "requests"), [(403, 1), (404, 1), (502, 4)])
def test_a_failure_has_its_status_and_no_password(serve, status, requests):
    server = serve(answer(status))
    with pytest.raises(FetchError) as caught:
        read(f"http://me:secret@{server.host}/x")
    assert str(caught.value) == f"cannot get {server.url}/x: HTTP {status} Reason"
    assert (caught.value.status, len(server.seen)) == (status, requests)


@pytest.mark.parametrize("in_address", [True, False])
def test_a_login_follows_redirects_on_its_own_host_alone(serve, in_address):
    other = serve(answer())
    own = serve(answer(302, Location="/b"), answer(302, Location=f"{other.url}/c"))
    if in_address:
        assert read(f"http://me:p%40ss@{own.host}/a") == b"abc"
    else:
        assert read(f"{own.url}/a", auth=httpx2.BasicAuth("me", "p@ss")) == b"abc"
    assert own.seen == [("/a", "Basic bWU6cEBzcw=="), ("/b", "Basic bWU6cEBzcw==")]
    assert other.seen == [("/c", None)]


def test_certificates_and_trusted_hosts(serve, certificate):
    server = serve(answer(), certificate=certificate)
    for trusted in ([], ["127.0.0.1:1"]):
        with pytest.raises(FetchError, match="CERTIFICATE_VERIFY_FAILED"):
            read(server.url, trusted_hosts=trusted)
    for trusted in ("127.0.0.1", server.host):
        assert read(server.url, trusted_hosts=[trusted]) == b"abc"
    assert read(server.url, ca_bundle=certificate) == b"abc"
    with pytest.raises(FetchError, match=r"cannot use the certificate absent\.pem"):
        read(server.url, ca_bundle="absent.pem")


def test_proxies(serve, certificate, monkeypatch):
    server, proxy = serve(answer(), certificate=certificate), serve(answer(body=b"proxied"))
    proxy.tls = server.tls
    assert read(server.url, proxy=proxy.host, trusted_hosts=[server.host]) == b"proxied"
    monkeypatch.setenv("https_proxy", proxy.url)
    assert read(server.url, ca_bundle=certificate) == b"proxied"
    for exception in ("127.0.0.1", "example.org, 127.0.0.0/8"):
        monkeypatch.setenv("no_proxy", exception)
        assert read(server.url, ca_bundle=certificate) == b"abc"


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        ([b""] * 200, "stalled"),
        ([answer(body=b"", Content_Length=200), *[b"x"] * 200], "under 256 bytes a second"),
    ],
)
def test_a_server_that_trickles_ends_in_an_error(serve, pieces, message):
    with pytest.raises(FetchError, match=message):
        read(serve(pieces).url, timeout=0.4)


def test_a_slow_link_may_take_longer_than_the_timeout(serve):
    pieces = [answer(body=b"", Content_Length=10_000), *[b"x" * 100] * 100]
    assert read(serve(pieces).url, timeout=0.6) == b"x" * 10_000


@pytest.mark.parametrize(
    ("sha256", "size", "message"),
    [("0" * 64, 3, "its SHA-256 is ba78"), (None, 2, "longer than"), (None, 4, "after 3 of 4")],
)
def test_a_file_is_checked(serve, sha256, size, message):
    with pytest.raises(FetchError, match=message):
        read(serve(answer()).url, sha256, size)


def test_a_file_is_not_decoded(serve):
    packed = gzip.compress(b"abc")
    assert read(serve(answer(body=packed, Content_Encoding="gzip")).url) == packed


@pytest.mark.parametrize("url", ["http://127.0.0.1:port/x", "ftp://127.0.0.1/x"])
def test_a_bad_address(url):
    with pytest.raises(FetchError, match="not a valid address"):
        read(url)


def test_local_files(serve, tmp_path):
    (path := tmp_path / "é 1.whl").write_bytes(b"abc")
    assert read(path.as_uri()) == b"abc"
    with pytest.raises(FetchError, match="no such file") as caught:
        read((tmp_path / "absent").as_uri())
    assert caught.value.status == 404
    with pytest.raises(FetchError, match="Is a directory"):
        read(tmp_path.as_uri())
    with pytest.raises(FetchError, match="redirects to a local file"):
        read(serve(answer(302, Location=path.as_uri())).url)
