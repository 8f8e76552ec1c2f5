import signal
import socket
import subprocess

import pytest

from endian.serving import Client
from tests.serving.support import serving
from tests.support import CASES


@pytest.mark.endian("little")  # Starting the runtime again is slow under emulation.
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_on_loopback_until_a_signal(number):
    pytest.importorskip("onnxruntime")
    with serving(CASES / "mlp.onnx", stderr=subprocess.PIPE) as server:
        with Client(server.http_url) as http, Client(server.grpc_url) as grpc:
            assert http.is_ready("mlp") and grpc.is_ready("mlp")
            assert "//127.0.0.1:" in http.url and "//127.0.0.1:" in grpc.url
            server.process.send_signal(number)  # With both connections still open.
            assert server.process.wait(30) == 0
        assert "Traceback" not in server.process.stderr.read()


def test_a_missing_model(cli, tmp_path):
    done = cli("serve", tmp_path / "absent.onnx", "--http-port", 0)
    assert done.code == 2 and "absent.onnx: no such file or folder" in done.err


def test_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", CASES / "mlp.onnx", "--grpc-port", taken.getsockname()[1])
    assert done.code == 3 and "Address already in use" in done.err


@pytest.mark.endian("little")
def test_grpc_listens_before_http_can_say_ready(monkeypatch):
    pytest.importorskip("onnxruntime")
    from endian.serving import Server
    from endian.serving.server import grpc_server, http_server

    started = []

    def record(module, name):
        front = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: started.append(name) or front(*given))

    record(grpc_server, "GrpcServer")
    record(http_server, "HttpServer")
    with Server(CASES / "mlp.onnx"):
        assert started == ["GrpcServer", "HttpServer"]
