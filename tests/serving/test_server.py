"""The server's bytes, its refusals, and its starting and stopping."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import grpc
import numpy as np
import pytest

from endian import HostError, Limits, MalformedError
from endian.serving import Client, ServerError
from endian.serving.server.config import TensorSpec
from endian.serving.server.model import Model
from tests.oracle import field
from tests.serialization.kserve.samples import grpc_tensor, http_message
from tests.serving.support import NumpyServer, adder, http_call, url_of

ONE = np.int32([1])
ONES = {"INPUT0": ONE, "INPUT1": ONE}
STATUS = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 413: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}


def refused(client, status, *arguments, **options):
    """The server's own words, once it has shown that it carries on."""
    with pytest.raises(ServerError) as caught:
        client.infer(*arguments, **options)
    assert caught.value.status == (status if client.url.startswith("http") else STATUS[status])
    assert client.infer("add_int32", ONES)["OUTPUT"].tolist() == [2]
    return caught.value.message


def grpc_infer(server, data, **options):
    with grpc.insecure_channel(server.grpc_url.partition("//")[2]) as channel:
        method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        return method(data, timeout=60, **options)


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), 60)


def bf16_request(**more):
    tensor = {"datatype": "BF16", "shape": [2], "parameters": {"binary_data_size": 4}}
    document = {"inputs": [{"name": name, **tensor} for name in ONES], **more}
    return http_message(document, bytes.fromhex("c03f 00c0  1040 003f"))  # 1.5, -2 and 2.25, 0.5


def test_literal_bytes_over_http(server):
    body, headers = bf16_request(id="7", parameters={"binary_data_output": True})
    headers["Content-Encoding"] = "gzip"
    answer = http_call(server.http_url, "/v2/models/add_bf16/infer", gzip.compress(body), headers)
    length = int(answer.headers["Inference-Header-Content-Length"])
    assert answer.body[length:].hex(" ") == "70 40 c0 bf"  # 3.75, -1.5
    output = {"name": "OUTPUT", "shape": [2], "datatype": "BF16"}
    assert json.loads(answer.body[:length]) == {
        "model_name": "add_bf16",
        "model_version": "1",
        "id": "7",
        "outputs": [output | {"parameters": {"binary_data_size": 4}}],
    }


def test_literal_bytes_over_grpc(server):
    first = grpc_tensor("INT16", [2], field(2, bytes.fromhex("01 ff01")), b"INPUT0")  # 1, 255
    second = grpc_tensor("INT16", [2], field(2, bytes.fromhex("00 03")), b"INPUT1")
    assert grpc_infer(server, field(1, b"add_int16") + first + second) == (
        field(1, b"add_int16")
        + field(2, b"1")
        + grpc_tensor("INT16", [2], name=b"OUTPUT")
        + field(6, bytes.fromhex("0100 0201"))
    )


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (ONES | {"INPUT1": np.int64([1])}, {}, "'INPUT1': the datatype is INT64, but the model"),
        (ONES | {"INPUT0": np.int32([[1]])}, {}, "the shape is [1, 1], but the model takes [-1]"),
        (ONES | {"x": ONE}, {}, "has no input 'x', only ['INPUT0', 'INPUT1']"),
        (ONES | {"é" * 50_000: ONE}, {}, "has no input 'ééé"),
        ({"INPUT0": ONE}, {}, "also needs the inputs ['INPUT1']"),
        (ONES, {"outputs": ["y"]}, "has no output 'y', only ['OUTPUT']"),
    ],
    ids=["type", "shape", "name", "long name", "missing", "output"],
)
def test_a_wrong_request_gets_its_cause(client, inputs, options, message):
    assert message in refused(client, 400, "add_int32", inputs, **options)


def test_a_wrong_model_or_version(client):
    assert "there is no model 'absent', only ['add_bool'" in refused(client, 404, "absent", ONES)
    assert "has no version '2', only ['1']" in refused(client, 404, "add_int32", ONES, version=2)


def test_bytes_that_onnx_cannot_hold(client):
    inputs = {"INPUT0": [b"a", b"\xff"], "INPUT1": [b"", b""]}
    assert "input 'INPUT0': string 1 is not UTF-8" in refused(client, 400, "add_bytes", inputs)


@pytest.mark.parametrize(
    ("path", "message", "status", "cause"),
    [
        ("add_bf16/infer", bf16_request(), 400, "output 'OUTPUT': BF16 cannot travel as JSON"),
        ("add_bf16/infer", (bf16_request()[0][:-1], bf16_request()[1]), 400, "3 bytes left"),
        ("add_bf16/infer", (b"{", {}), 400, "the JSON does not parse"),
        ("add_bf16/infer", (b"{}", {"Content-Encoding": "gzip"}), 400, "not valid gzip"),
        ("add_bf16/infer", (b"[" * 500_000, {}), 400, "nested too deeply"),
        ("add_bf16/infer", bf16_request(parameters={"binary_data_output": 1}), 400, "or false"),
        (
            "add_bf16/infer",
            bf16_request(outputs=[{"name": "OUTPUT", "parameters": {"classification": 2}}]),
            400,
            "'classification' is not supported",
        ),
        ("add_bf16/infer", (None, {}), 405, "Method Not Allowed: GET"),
        ("add_bf16/trace", (None, {}), 404, "Not Found: GET /v2/models/add_bf16/trace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_http_request_gets_its_cause(server, path, message, status, cause):
    answer = http_call(server.http_url, f"/v2/models/{path}", *message)
    assert answer.status == status and cause in json.loads(answer.body)["error"]


def test_a_bad_grpc_request_gets_its_cause(server):
    short = field(1, b"add_int32") + grpc_tensor("INT32", [2], name=b"INPUT0") + field(7, bytes(7))
    for data, cause in (short, "needs 8 bytes, but found 7"), (b"\xff", "cut short"):
        with pytest.raises(grpc.RpcError) as caught:
            grpc_infer(server, data)
        assert caught.value.code().name == "INVALID_ARGUMENT" and cause in caught.value.details()


def test_broken_http_is_not_the_servers_error(caplog):
    post = b"POST /v2/models/add_int32/infer HTTP/1.1\r\nHost: t\r\n"
    with NumpyServer(adder("INT32"), grpc_port=None) as server:
        with connect(server.http_url) as connection:
            connection.sendall(b"\0not http\r\n\r\n")
            assert b" 400 " in connection.recv(100)
        for rest in b"Content-Length: 99\r\n\r\n{", b"Transfer-Encoding: chunked\r\n\r\nzz\r\n":
            with connect(server.http_url) as connection:
                connection.sendall(post + rest)
        assert http_call(server.http_url, "/v2/health/live").status == 200
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_body_over_the_limit():
    path, large = "/v2/models/add_int32/infer", dict.fromkeys(ONES, np.zeros(500_000, np.int32))
    with NumpyServer(adder("INT32"), limits=Limits(max_request_bytes=10_000)) as server:
        for url in server.http_url, server.grpc_url:
            with Client(url) as client:
                assert "10000" in refused(client, 413, "add_int32", large).replace(",", "")
        for body, headers in [
            (b"", {"Content-Length": str(2**40)}),
            (iter([bytes(8000)] * 2), {}),
            (gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"}),
        ]:
            answer = http_call(server.http_url, path, body, headers)
            assert answer.status == 413 and b"--max-request-bytes" in answer.body


def test_a_fault_in_a_model_is_the_servers_error(protocol, caplog):
    broken = adder("INT32", lambda a, b: 1 // 0, name="broken")
    with NumpyServer(adder("INT32"), broken) as server, Client(url_of(server, protocol)) as client:
        assert refused(client, 500, "broken", ONES).startswith("ZeroDivisionError")
    assert "a request failed" in caplog.text


def test_a_body_without_json_is_one_input():
    def doubler(name, datatype, dims):
        x, y = (TensorSpec(each, datatype, dims) for each in "xy")
        return Model(name, "1", (x,), (y,), lambda names, feeds: [feeds["x"] * 2])

    def post(model, data):
        headers = {"Inference-Header-Content-Length": "0"}
        return http_call(server.http_url, f"/v2/models/{model}/infer", data, headers).body

    pairs = doubler("pairs", "INT16", (-1, 2))
    models = [pairs, replace(pairs, name="batched", max_batch_size=2), adder("INT32")]
    with NumpyServer(
        *models, doubler("text", "BYTES", (1,)), doubler("any", "INT8", (-1, -1))
    ) as server:
        assert post("pairs", bytes.fromhex("8100 ffff")).endswith(bytes.fromhex("0201 feff"))
        assert b'"shape":[1,2,2]' in post("batched", bytes(8))
        assert post("text", b"hi").endswith(b"\4\0\0\0hihi")
        assert b"needs 8 bytes, but found 6" in post("pairs", bytes(6))
        assert b"cannot fill the shape" in post("any", bytes(4))
        assert b"takes 2" in post("add_int32", bytes(4))


def test_closing_finishes_the_requests_under_way(protocol):
    started, release = threading.Event(), threading.Event()
    server = NumpyServer(adder("INT32", lambda a, b: started.set() or (release.wait(60) and a + b)))
    with Client(url_of(server, protocol)) as client, ThreadPoolExecutor() as pool:
        answer = pool.submit(client.infer, "add_int32", ONES)
        assert started.wait(60)
        threading.Timer(0.3, release.set).start()
        server.close()
        assert answer.result()["OUTPUT"].tolist() == [2]
    server.close()
    with socket.create_server(("127.0.0.1", urlsplit(client.url).port)):
        pass  # The port is free again.


def test_closing_does_not_wait_for_a_stalled_client(monkeypatch):
    monkeypatch.setattr("endian.serving.server._GRACE", 0.2)
    with NumpyServer(adder("INT32")) as server, connect(server.http_url) as stalled:
        stalled.sendall(
            b"POST /v2/models/add_int32/infer HTTP/1.1\r\nHost: t\r\nContent-Length: 9\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert stalled.recv(100).startswith(b"HTTP/1.1 100")
        server.close()
        assert stalled.recv(100) == b""


def test_ports(server, protocol):
    assert url_of(server, protocol).startswith(f"{protocol}://127.0.0.1:")
    port = urlsplit(url_of(server, protocol)).port
    with pytest.raises(HostError, match=f"cannot listen on 127.0.0.1:{port}: Address already"):
        NumpyServer(**{f"{protocol}_port": port})
    with pytest.raises(MalformedError, match="from 0 to 65535, not 70000"):
        NumpyServer(**{f"{protocol}_port": 70_000})
    with NumpyServer(**{f"{protocol}_port": None}) as half:
        assert url_of(half, protocol) is None and (half.http_url or half.grpc_url)
