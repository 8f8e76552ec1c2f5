"""A tiny signed Debian mirror on loopback, which misbehaves on request."""

import hashlib
import io
import lzma
import shlex
import sys
import tarfile
import threading
from collections import defaultdict
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from endian.qemu.debian.suites import BASE_PACKAGES, HOSTS

SUITE = "tiny"
PYTHON = "{}.{}".format(*sys.version_info)
DATE = "Sat, 31 Oct 2026 08:10:05 UTC"
MTIME = 1_700_000_000


def tar(members):
    """`members` maps a name to bytes, to a link's target, or to attributes of a TarInfo."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name if name.startswith("/") else f"./{name}")
            member.mtime = MTIME
            if isinstance(content, bytes):
                member.size, member.mode = len(content), 0o4755 if content[:2] == b"#!" else 0o644
            elif isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            else:
                for key, value in content.items():
                    setattr(member, key, value)
            archive.addfile(member, io.BytesIO(content) if isinstance(content, bytes) else None)
    return buffer.getvalue()


def deb(members, postinst=b""):
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.xz": lzma.compress(tar({"postinst": postinst}), preset=0),
        "data.tar.xz": lzma.compress(tar(members), preset=0),
    }
    return ar(parts)


def ar(parts):
    return b"!<arch>\n" + b"".join(
        f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n".encode()
        + body
        + b"\n" * (len(body) % 2)
        for name, body in parts.items()
    )


class Mirror:
    """`faults[part of a path]` lists what the next requests for it get, before good answers."""

    def __init__(self, key):
        self.key = key
        self.files, self.faults, self.requests, self.logins = {}, {}, [], set()
        self.stanzas = defaultdict(dict)
        self.released = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.mirror = self
        self.url = f"http://127.0.0.1:{self.server.server_port}/debian"
        threading.Thread(target=self.server.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.released.set()
        self.server.shutdown()
        self.server.server_close()

    def add(self, name, members=None, *, version="1.0-1", only=None, postinst=b"", **fields):
        """Add a package for each architecture, in place of any earlier version."""
        for architecture in only or ("amd64", "arm64", "s390x"):
            own = {f"usr/share/{name}/{architecture}": f"{name} {version}".encode()}
            content = deb(own | (members or {}), postinst)
            filename = f"pool/main/{name}_{version}_{architecture}.deb"
            if old := self.stanzas[architecture].get(name):
                del self.files[old["Filename"]]
            self.files[filename] = content
            self.stanzas[architecture][name] = {
                "Package": name,
                "Version": version,
                "Architecture": architecture,
                **{key.title(): value for key, value in fields.items()},
                "Filename": filename,
                "Size": len(content),
                "SHA256": hashlib.sha256(content).hexdigest(),
            }

    def add_base(self):
        for name in BASE_PACKAGES:
            self.add(name)
        python = {
            "usr/bin/python3": b"#!/bin/sh\n",
            "usr/lib/python3/dist-packages/answer.py": b"VALUE = 6 * 7\n",
            "usr/lib/python3/dist-packages/broken.py": b"def (\n",
            "usr/lib/python3/dist-packages/tests/test_x.py": b"",
        }
        self.add("python3", python, version=f"{PYTHON}.1-1")
        self.add("qemu-user", {"usr/bin/qemu-arm": b"#!arm", "usr/bin/qemu-s390x": b"#!s390x"})

    def add_compiler(self):
        """A stand-in for Debian's host Python, whose loader starts the one that runs the tests."""
        script = f'#!/bin/sh\nshift 3; unset PYTHONHOME; exec {shlex.quote(sys.executable)} "$@"\n'
        loaders = {f"usr/lib/{h.triplet}/{h.loader}": script.encode() for h in HOSTS.values()}
        self.add(f"python{PYTHON}-minimal", {f"usr/bin/python{PYTHON}": b"", **loaders})

    def publish(self, *, codename=SUITE, key=None, header="", forms=None, indexes=None):
        import pysequoia

        listed = ""
        for architecture, stanzas in self.stanzas.items():
            text = "\n".join(
                "".join(f"{name}: {value}\n" for name, value in stanza.items())
                for stanza in stanzas.values()
            )
            for suffix, pack in (forms or {"xz": partial(lzma.compress, preset=0)}).items():
                packed, path = pack(text.encode()), f"main/binary-{architecture}/Packages.{suffix}"
                self.files[f"dists/{SUITE}/{path}"] = packed
                listed += f" {hashlib.sha256(packed).hexdigest()} {len(packed)} {path}\n"
        for path, packed in (indexes or {}).items():
            self.files[f"dists/{SUITE}/{path}"] = packed
            listed += f" {hashlib.sha256(packed).hexdigest()} {len(packed)} {path}\n"
        release = (
            f"Codename: {codename}\nDate: {DATE}\nAcquire-By-Hash: yes\n{header}SHA256:\n{listed}"
        )
        self.files[f"dists/{SUITE}/InRelease"] = pysequoia.sign(
            (key or self.key).signer(), release.encode(), mode=pysequoia.SignatureMode.CLEAR
        )

    def downloads(self):
        return [path.rpartition("/")[2] for path in self.requests if path.endswith(".deb")]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server.mirror
        path = unquote(self.path).removeprefix("/debian/")
        mirror.requests.append(path)
        mirror.logins.add(self.headers["Authorization"])
        body = mirror.files.get(path)
        waiting = next((f for part, f in mirror.faults.items() if part in path and f), None)
        fault = waiting.pop(0) if waiting else None
        if body is None or isinstance(fault, int):
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        if fault == "flip":
            body = body[:-9] + bytes([body[-9] ^ 1]) + body[-8:]
        body += b"more" * (fault == "long")
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            mirror.released.wait(30)

    def log_message(self, *arguments):
        pass
