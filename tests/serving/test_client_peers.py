"""The client against servers that are not ours: what it sends, and how it meets their faults."""

import gzip
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from endian import LimitError, MalformedError
from endian.serving import Client, ServerError, TransportError
from tests.oracle import field
from tests.serialization.kserve.samples import grpc_tensor
from tests.serving.support import http_answer, scripted_server

INPUTS = {"x": np.int16([1, 258, -2])}
ANSWER = {"outputs": [{"name": "y", "datatype": "INT16", "shape": [1], "data": [258]}]}


def always(data, hang_up=False):
    def respond(request, connection):
        request.read()
        connection.sendall(data)
        return not hang_up

    return respond


@contextmanager
def grpc_server(credentials=None, **methods):
    handlers = {name: grpc.unary_unary_rpc_method_handler(each) for name, each in methods.items()}
    service = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", handlers)
    server = grpc.server(ThreadPoolExecutor(2), [service])
    if credentials:
        url = f"grpcs://127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    else:
        url = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield url
    finally:
        server.stop(0).wait()


def test_what_goes_over_http():
    seen = []

    def respond(request, connection):
        seen.append((request, request.read()))
        connection.sendall(http_answer(ANSWER))

    with (
        scripted_server(respond) as url,
        Client(f"{url.upper()}/team a/v2/", headers={"Authorization": "t", "X-A": "1"}) as client,
    ):
        for _ in range(2):
            options = {"id": "7", "parameters": {"priority": 1}, "headers": {"x-a": "2"}}
            answer = client.infer("m/n", INPUTS, version=3, outputs=["y"], **options)
            assert answer["y"].tolist() == [258]
    (first, _), (request, body) = seen
    assert request.peer == first.peer  # One connection served both.
    assert request.line == "POST /team%20a/v2/models/m%2Fn/versions/3/infer HTTP/1.1"
    assert (request.headers["Authorization"], request.headers.get_all("X-A")) == ("t", ["2"])
    length = int(request.headers["Inference-Header-Content-Length"])
    assert body[length:].hex(" ") == "01 00 02 01 fe ff"
    document = json.loads(body[:length])
    assert document["id"] == "7"
    assert document["parameters"] == {"binary_data_output": True, "priority": 1}
    assert document["outputs"] == [{"name": "y", "parameters": {"binary_data": True}}]


def test_what_goes_over_grpc():
    seen = []

    def infer(data, context):
        seen.extend([data, dict(context.invocation_metadata())["authorization"]])
        return grpc_tensor("INT16", [1], field(2, b"\x82\x02"), name=b"y")

    with grpc_server(ModelInfer=infer) as url, Client(url, headers={"Authorization": "t"}) as c:
        assert c.infer("m", INPUTS)["y"].tolist() == [258]
        with pytest.raises(MalformedError, match="gRPC cannot send the header"):
            c.infer("m", INPUTS, headers={"a!": "1"})
    tensor = grpc_tensor("INT16", [3]) + field(7, bytes.fromhex("01 00 02 01 fe ff"))
    assert seen == [field(1, b"m") + tensor, "t"]


BODY = json.dumps(ANSWER).encode()
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(BODY), BODY)


@pytest.mark.parametrize(
    "answer",
    [
        CHUNKED + b"0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        http_answer(gzip.compress(BODY, mtime=0), "200 OK", "Content-Encoding: gzip"),
    ],
    ids=["chunked", "until closed", "gzip"],
)
def test_answers_in_any_framing(answer):
    with scripted_server(always(answer, hang_up=True)) as url, Client(url) as client:
        assert client.infer("m", INPUTS)["y"].tolist() == [258]


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (http_answer({"error": "café"}, "400 Bad"), ServerError, "answered 400: café$"),
        (http_answer(b"<h1>Gateway</h1>", "502 Bad"), ServerError, "502: <h1>Gateway</h1>"),
        (http_answer(b"", "503 Try Later"), ServerError, "503: Try Later"),
        (http_answer(b"", "307 Moved", "Location: /x"), ServerError, "to /x; redirects are not"),
        (http_answer(b"<html>"), MalformedError, "the answer of http.*does not parse"),
        (http_answer(BODY)[:-5], TransportError, r"ends after \d+ of \d+ bytes"),
        (CHUNKED, TransportError, "not valid HTTP/1.1"),
        (b"", TransportError, "closed connection"),
        (b"\0\0\0\4\0\0\0\0\0", TransportError, "needs grpc:// or https://"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1099511627776\r\n\r\n", LimitError, "answer's size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_http_answer_is_named(answer, error, message):
    with (
        scripted_server(always(answer, hang_up=True)) as url,
        Client(url) as client,
        pytest.raises(error, match=message),
    ):
        client.infer("m", INPUTS)


def test_a_refusal_that_comes_before_the_body_is_sent():
    def respond(request, connection):
        connection.sendall(http_answer({"error": "too large"}, "413 Too Large"))
        return False

    with (
        scripted_server(respond) as url,
        Client(url) as client,
        pytest.raises(ServerError, match="413: too large"),
    ):
        client.infer("m", {"x": np.zeros(30_000_000, np.uint8)})


def test_a_connection_that_the_server_closed_is_not_used_again():
    closed = threading.Event()

    def respond(request, connection):
        connection.sendall(http_answer())
        connection.shutdown(socket.SHUT_RDWR)
        closed.set()

    with scripted_server(respond) as url, Client(url) as client:
        assert client.is_live() and closed.wait(30) and client.is_live()


def test_a_trickle_does_not_renew_the_timeout():
    def respond(request, connection):
        for byte in http_answer(b" " * 200 + b"{}"):
            connection.sendall(bytes([byte]))
            time.sleep(0.02)

    with (
        scripted_server(respond) as url,
        Client(url, timeout=0.3) as client,
        pytest.raises(TransportError, match=r"within 0\.3 s"),
    ):
        client.server_metadata()


def test_health_checks_tell_not_ready_from_not_allowed():
    for answer in http_answer(b"", "503 No"), http_answer({"name": "m", "ready": False}):
        with scripted_server(always(answer)) as url, Client(url) as client:
            assert client.is_ready("m") is False
    with (
        scripted_server(always(http_answer(b"", "401 Unauthorized"))) as url,
        Client(url) as client,
        pytest.raises(ServerError, match="401"),
    ):
        client.is_live()


def test_nobody_listening(protocol):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with Client(f"{protocol}://127.0.0.1:{reserved.getsockname()[1]}") as client:
            for call in client.is_ready, lambda: client.infer("m", INPUTS):
                with pytest.raises(TransportError, match=r"no answer from .*(?i:connect)"):
                    call()


def test_a_servers_own_unavailable_is_its_answer():
    def infer(data, context):
        context.abort(grpc.StatusCode.UNAVAILABLE, "still loading")

    with (
        grpc_server(ModelInfer=infer, ServerLive=lambda data, context: b"\x08\x01") as url,
        Client(url) as client,
        pytest.raises(ServerError) as caught,
    ):
        client.infer("m", INPUTS)
    assert (caught.value.status, caught.value.message) == ("UNAVAILABLE", "still loading")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("making a certificate takes the openssl command")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=t "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def test_tls_checks_the_certificate(certificate, protocol):
    cert, key = certificate
    if protocol == "http":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cert, key)
        server = scripted_server(always(http_answer(ANSWER)), tls)
    else:
        credentials = grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])
        answer = grpc_tensor("INT16", [1], name=b"y") + field(6, b"\2\1")
        server = grpc_server(credentials, ModelInfer=lambda data, context: answer)
    with server as url:
        with Client(url, ca_file=cert) as client:
            for inputs in INPUTS, {"x": np.zeros(500_000, np.int32)}:
                assert client.infer("m", inputs)["y"].tolist() == [258]
        with Client(url) as client, pytest.raises(TransportError, match=r"(?i)certificate|ssl"):
            client.infer("m", INPUTS)
