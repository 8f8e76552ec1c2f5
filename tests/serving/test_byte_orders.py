"""Clients and servers as real processes of either byte order, on loopback."""

import json

import pytest

from tests.serving.sums import ALL_OK
from tests.serving.support import url_of

pytestmark = pytest.mark.endian("little")
pytest.importorskip("onnxruntime")

WIDE = ["UINT16", "UINT32", "UINT64", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BF16"]


# Each end is tested against the other byte order. Other files test two ends of the same order.
@pytest.mark.slow
@pytest.mark.parametrize(("client_order", "server_order"), [("little", "big"), ("big", "little")])
def test_every_datatype_between_any_two_hosts(request, client_order, server_order, protocol):
    ask = request.getfixturevalue(f"{client_order}_agent")
    url = url_of(request.getfixturevalue(f"{server_order}_server"), protocol)
    assert ask("sums", url) == ALL_OK
    report = ask("probe", url)
    assert report["code"] == 0
    assert [each["verdict"] for each in report["results"]] == ["ok"] * 32


def probe_host_order_server(ask, cli, protocol):
    try:
        done = cli("probe", "--json", ask("host_order_server")[protocol])
    finally:
        ask("stop_server")
    return done.code, json.loads(done.out)["results"]


@pytest.mark.slow
def test_the_probe_names_the_fault_of_a_host_order_server_on_s390x(big_agent, cli, protocol):
    code, results = probe_host_order_server(big_agent, cli, protocol)
    assert code == 1
    raw = [each for each in results if each["encoding"] in ("binary", "raw")]
    assert {each["datatype"]: each["fault"] for each in raw if each["verdict"] == "failed"} == {
        **{each: f"reads {each} in big-endian order and writes it so" for each in WIDE},
        "BYTES": "reads BYTES length prefixes in big-endian order",
    }
    assert {each["verdict"] for each in results if each["encoding"] == "json"} <= {"ok"}


def test_the_same_server_passes_on_a_little_endian_host(little_agent, cli, protocol):
    code, results = probe_host_order_server(little_agent, cli, protocol)
    assert (code, {each["verdict"] for each in results}) == (0, {"ok"})
