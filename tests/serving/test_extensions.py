"""Triton's repository index and statistics."""

import json
import time
from dataclasses import replace

import grpc
import numpy as np
import pytest

from endian.serving import Client, ServerError
from endian.serving.server.config import TensorSpec
from tests.oracle import field
from tests.serving.support import NumpyServer, adder, http_call


@pytest.fixture(scope="module")
def used():
    """A server whose model b has answered batches of 3, 3 and 1, and refused one request."""
    first, second, output = (TensorSpec(n, "INT32", ()) for n in ("INPUT0", "INPUT1", "OUTPUT"))
    old = adder("INT32", name="b")
    new = replace(old, version="2", inputs=(first, second), outputs=(output,), max_batch_size=4)
    with (
        NumpyServer(old, new, adder("INT8", name="a")) as server,
        Client(server.grpc_url) as client,
    ):
        for size in 3, 3, 1:
            client.infer("b", dict.fromkeys(["INPUT0", "INPUT1"], np.ones(size, np.int32)))
        with pytest.raises(ServerError):
            client.infer("b", {"INPUT0": np.int32([1])})
        yield server


def answer(server, path, body=None):
    return json.loads(http_call(server.http_url, f"/v2/{path}", body).body)


def grpc_call(server, method, data=b""):
    with grpc.insecure_channel(server.grpc_url.partition("//")[2]) as channel:
        return channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(data, timeout=60)


def test_the_index_lists_every_version(used):
    served = [("a", "1"), ("b", "1"), ("b", "2")]
    for body in b"", b'{"ready": true}':
        assert answer(used, "repository/index", body) == [
            {"name": name, "version": version, "state": "READY"} for name, version in served
        ]
    assert grpc_call(used, "RepositoryIndex") == b"".join(
        field(1, field(1, name.encode()) + field(2, version.encode()) + field(3, b"READY"))
        for name, version in served
    )


def test_loading_on_request_is_refused_with_the_reason(used):
    assert "when the server starts" in answer(used, "repository/models/a/unload", b"{}")["error"]
    with pytest.raises(grpc.RpcError, match="when the server starts"):
        grpc_call(used, "RepositoryModelLoad", field(2, b"a"))


def test_statistics_count_requests_and_their_batches(used):
    (found,) = answer(used, "models/b/versions/2/stats")["model_stats"]
    assert (found["inference_count"], found["execution_count"]) == (7, 3)
    assert 0 <= time.time() - found["last_inference"] / 1000 < 600
    stats = found["inference_stats"]
    assert [stats[name]["count"] for name in ("success", "fail", "compute_infer")] == [3, 1, 3]
    assert stats["success"]["ns"] > stats["compute_infer"]["ns"] > 0
    batches = [(b["batch_size"], b["compute_infer"]["count"]) for b in found["batch_stats"]]
    assert batches == [(1, 1), (3, 2)]
    counts = bytes([4 << 3, 7, 5 << 3, 3])
    assert counts in grpc_call(used, "ModelStatistics", field(1, b"b") + field(2, b"2"))


def test_statistics_of_all_models_or_all_versions(used):
    def counts(path):
        return [each["execution_count"] for each in answer(used, path)["model_stats"]]

    assert counts("models/stats") == [0, 0, 3] and counts("models/b/stats") == [0, 3]
    assert "there is no model 'c'" in answer(used, "models/c/stats")["error"]


def test_a_model_named_stats_keeps_its_metadata():
    with NumpyServer(adder("INT8", name="stats")) as server:
        assert answer(server, "models/stats")["name"] == "stats"
