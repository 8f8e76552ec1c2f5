"""KServe messages beside `tritonclient`, and `endian serve` under load on loopback."""

import random
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np

from benchmarks.harness import report
from endian.serialization import kserve
from endian.serving import Client, ServerError
from endian.serving.probe.models import write_models
from tests.serving.peers import tritonclient_python
from tests.serving.sums import SUMS, WAYS
from tests.serving.support import http_call, serving
from tests.support import ROOT

CLIENTS, REQUESTS, WARM_UP = 32, 10_000, 10_000
MALFORMED_SHARE = 0.25


def main() -> None:
    # In tritonclient's environment, so that both run in one process and on one NumPy.
    subprocess.run(
        [tritonclient_python(), "-m", "benchmarks._serving_codecs"], cwd=ROOT, check=True
    )
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        with serving(folder) as server:
            _load(server, WARM_UP, seed=0)  # Threads and allocators reach their working size.
            before, start = _resident_mib(server.process.pid), time.perf_counter()
            outcomes = _load(server, REQUESTS, seed=1)
            seconds, after = time.perf_counter() - start, _resident_mib(server.process.pid)
    right = outcomes["answered"] + outcomes["refused"]
    name = f"{CLIENTS} clients, {outcomes['refused']:,} requests malformed, {seconds:.0f} s"
    report(f"{name}: sent against right", REQUESTS / 1e3, right / 1e3, at_most=1, unit="thousand")
    report(
        "server's memory after the load, against before", after, before, at_most=1.02, unit="MiB"
    )
    if right != REQUESTS:
        raise SystemExit(f"wrong answers: {dict(outcomes)}")


def _load(server, count: int, seed: int) -> Counter[str]:
    def one_client(index: int) -> list[str]:
        rng = random.Random(seed * CLIENTS + index)
        url = server.grpc_url if index % 2 else server.http_url
        with ExitStack() as stack:
            client = stack.enter_context(Client(url))
            channel = stack.enter_context(grpc.insecure_channel(server.grpc_url.split("//")[1]))
            return [
                _malformed(client, channel, rng)
                if rng.random() < MALFORMED_SHARE
                else _well_formed(client, rng)
                for _ in range(index, count, CLIENTS)
            ]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return Counter(each for found in pool.map(one_client, range(CLIENTS)) for each in found)


def _well_formed(client: Client, rng: random.Random) -> str:
    """Each request differs, so that an answer meant for another client would show."""
    datatype, binary = rng.choice(WAYS)
    dtype, *columns = SUMS[datatype]
    picks = rng.choices(range(len(columns[0])), k=rng.randint(1, 1000))
    first, second, expected = (np.array(column, dtype)[picks] for column in columns)
    inputs = {"INPUT0": first, "INPUT1": second}
    found = client.infer(f"add_{datatype.lower()}", inputs, binary=binary)["OUTPUT"]
    return "answered" if found.dtype == dtype and np.array_equal(found, expected) else "wrong"


def _malformed(client: Client, channel: grpc.Channel, rng: random.Random) -> str:
    values = np.arange(rng.randint(2, 1000), dtype=np.int32)
    inputs = {"INPUT0": values, "INPUT1": values}
    if rng.random() < 0.5:
        model, change = rng.choice(
            [
                ("add_bf16", {}),
                (f"absent{rng.random()}", {}),
                ("add_int32", {"INPUT1": values[None]}),
                ("add_int32", {"INPUT1": np.tile(values, 2)}),
                ("add_int32", {f"extra{rng.random()}": values}),
            ]
        )
        try:
            client.infer(model, inputs | change)
        except ServerError as error:
            return _verdict(error.status)
        return "accepted a wrong request"
    request = kserve.Request(inputs, model="add_int32")
    if client.url.startswith("http"):
        body, headers = kserve.encode_http(request)
        cut = body[: rng.randrange(len(body))]
        return _verdict(http_call(client.url, "/v2/models/add_int32/infer", cut, headers).status)
    data = kserve.encode_grpc(request)
    try:
        method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        method(data[: rng.randrange(len(data))], timeout=60)
    except grpc.RpcError as error:
        return _verdict(error.code().name)
    return "accepted a cut request"


def _verdict(status: int | str) -> str:
    return "refused" if status in (400, 404, "INVALID_ARGUMENT", "NOT_FOUND") else f"got {status}"


def _resident_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


if __name__ == "__main__":
    main()
