"""`endian serve`: models over KServe v2, as a reference for tests."""

import argparse
import signal
import sys
import time

from endian.cli._options import add_limits, limits_from
from endian.cli._report import count_text, print_line, warn
from endian.core.errors import EXIT_CLEAN
from endian.serving import Server

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a model file, served under its stem; or a Triton model repository",
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)"
    )
    ports = parser.add_argument_group(
        "ports", "With neither, HTTP is on 8000 and gRPC on 8001. With one, only it is served."
    )
    ports.add_argument("--http-port", type=int, metavar="N", help="0 picks a free port")
    ports.add_argument("--grpc-port", type=int, metavar="N", help="0 picks a free port")
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    http_port, grpc_port = args.http_port, args.grpc_port
    if http_port is None and grpc_port is None:
        http_port, grpc_port = 8000, 8001
    with Server(
        *args.models,
        host=args.host,
        http_port=http_port,
        grpc_port=grpc_port,
        limits=limits_from(args),
    ) as server:
        _serve_until_signal(server)
    return EXIT_CLEAN


def _serve_until_signal(server: Server) -> None:
    stopping: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda number, frame: stopping.append(number))
    urls = [url for url in (server.http_url, server.grpc_url) if url]
    if not urls[0].partition("//")[2].startswith(("127.", "[::1]")):
        warn("other machines can reach this address, and the server has no authentication")
    print_line(f"{count_text(len(server.models), 'model')}: {', '.join(server.models)}")
    print_line(f"ready on {' and '.join(urls)} ({sys.byteorder}-endian host)")
    sys.stdout.flush()
    while not stopping:
        time.sleep(0.1)  # A signal that lands on another thread would not end an endless wait.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for a stuck model.
