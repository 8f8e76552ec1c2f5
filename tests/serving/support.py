"""Servers for tests, all on loopback."""

import http.client
import json
import re
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

from endian.serving import Server
from endian.serving.server.config import TensorSpec
from endian.serving.server.model import Model
from tests.serving.sums import SUMS
from tests.support import ROOT

ENDIAN = [sys.executable, "-m", "endian"]
# The bare image has Debian's own aiohttp, grpcio and pure-Python protobuf.
ON_S390X = [*ENDIAN, "run", "--bare", "--"]


class NumpyServer(Server):
    """The real server, on models that need no onnxruntime."""

    def _load(self, models, limits):
        return list(models)


def adder(datatype, add=lambda a, b: a ^ b if a.dtype == bool else a + b, name=None):
    *inputs, output = (TensorSpec(each, datatype, (-1,)) for each in ("INPUT0", "INPUT1", "OUTPUT"))

    def run(names, feeds):
        return [add(feeds["INPUT0"], feeds["INPUT1"])]

    return Model(name or f"add_{datatype.lower()}", "1", tuple(inputs), (output,), run)


def adders():
    return [adder(datatype) for datatype in SUMS]


def url_of(server, protocol):
    return getattr(server, f"{protocol}_url")


def http_call(url, path, body=None, headers=None):
    """A request that our client has no part in."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=response.read()
        )
    finally:
        connection.close()


def http_answer(body=b"", status="200 OK", *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


@contextmanager
def scripted_server(respond, tls=None):
    """Calls `respond(request, socket)` for each HTTP request, and hangs up if that is False."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while line := self.rfile.readline().decode().strip():
                headers = http.client.parse_headers(self.rfile)
                request = SimpleNamespace(line=line, headers=headers, peer=self.client_address)
                request.read = lambda h=headers: self.rfile.read(int(h.get("Content-Length", 0)))
                if respond(request, self.connection) is False:
                    return

    class Listener(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def handle_error(self, *arguments):
            if not isinstance(sys.exception(), OSError):  # Clients here hang up on purpose.
                super().handle_error(*arguments)

    with Listener(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, cwd=ROOT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def serving(*arguments, big=False, **options):
    """`endian serve` in a process of its own, on free ports."""
    command = [*([*ON_S390X, "endian"] if big else ENDIAN), "serve", *map(str, arguments)]
    ports = ["--http-port", "0", "--grpc-port", "0"]
    with running([*command, *ports], stdout=subprocess.PIPE, **options) as process:
        line = next((line for line in process.stdout if line.startswith("ready")), "")
        found = re.fullmatch(r"ready on (\S+) and (\S+) \((\w+)-endian host\)\n", line)
        assert found, "the server did not start"
        yield SimpleNamespace(
            process=process, http_url=found[1], grpc_url=found[2], byteorder=found[3]
        )
