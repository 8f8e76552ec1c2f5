"""A process that tests drive, to be a client or a faulty server on another byte order.

It reads one JSON command a line, and answers each with one line.
"""

import io
import json
import struct
import sys
from contextlib import ExitStack, redirect_stdout
from unittest.mock import patch

import numpy as np

from endian.cli import main
from endian.serialization.kserve import tensors
from endian.serving import Client
from tests.serving.sums import check_all
from tests.serving.support import NumpyServer, adders

STARTED = ExitStack()


def sums(url):
    with Client(url) as client:
        return check_all(client.infer)


def probe(url):
    with redirect_stdout(io.StringIO()) as out:
        code = main(["probe", "--json", url])
    return {"code": code, **json.loads(out.getvalue())}


def host_order_to_raw(array, datatype):
    if datatype != "BYTES":
        return memoryview(array.tobytes())
    items = [each.encode() for each in array.flat]
    return memoryview(b"".join(struct.pack("=I", len(item)) + item for item in items))


def host_order_from_raw(data, datatype, shape, budget):
    if datatype != "BYTES":
        return np.frombuffer(data, tensors.DATATYPES[datatype].dtype).reshape(shape)
    items = []
    while data:
        end = 4 + struct.unpack_from("=I", data)[0]
        items.append(bytes(data[4:end]))
        data = data[end:]
    return tensors.from_items(items, shape)


def host_order_server():
    """Right on x86-64, and wrong on s390x. While it runs, this process is no good as a client."""
    codec = {"to_raw": host_order_to_raw, "from_raw": host_order_from_raw}
    STARTED.enter_context(patch.multiple(tensors, **codec))
    server = STARTED.enter_context(NumpyServer(*adders()))
    return {"http": server.http_url, "grpc": server.grpc_url}


COMMANDS = {
    "byteorder": lambda: sys.byteorder,
    "sums": sums,
    "probe": probe,
    "host_order_server": host_order_server,
    "stop_server": STARTED.close,
}

if __name__ == "__main__":
    with STARTED:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            print(json.dumps(COMMANDS[name](*arguments)), flush=True)
