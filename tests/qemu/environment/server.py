"""A package index on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.qemu.environment.packages import sha256

LOGIN = "Basic bWU6cEBzcw=="  # me:p@ss


class IndexServer(ThreadingHTTPServer):
    """Serves `pages`: each a body, a status, a status with headers, or a list to give in turn."""

    def __init__(self, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.login, self.pages, self.asked = login, {}, []
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    tls = None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, address

    def offer(self, *files):
        for file in files:
            page = f"/simple/{file.name.partition('-')[0].replace('_', '-')}/"
            link = f'<a href="/files/{file.name}#sha256={sha256(file)}">a</a>'
            self.pages[page] = self.pages.get(page, b"") + link.encode()
            self.pages[f"/files/{file.name}"] = file.read_bytes()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path, 404)
        page = page.pop(0) if isinstance(page, list) else page
        if self.server.login and self.headers["Authorization"] != self.server.login:
            page = 401
        body = page if isinstance(page, bytes) else b""
        status, headers = page if isinstance(page, tuple) else (200 if body is page else page, {})
        is_json = body.startswith(b"{")
        kind = "application/vnd.pypi.simple.v1+json" if is_json else "text/html"
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        if body.startswith(b"\x1f\x8b") and self.path.endswith("/"):
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
