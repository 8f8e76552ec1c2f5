"""The probe's cases, and what it says of servers with planted faults."""

import json

import ml_dtypes
import numpy as np
import pytest

from endian import MalformedError, UnsupportedError, to_bytes
from endian.serving import Client, ServerError
from endian.serving.probe.cases import cases_for
from endian.serving.probe.run import probe_server
from tests.serving.support import NumpyServer, adder, http_answer, scripted_server

WIDE = ["UINT16", "UINT32", "UINT64", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BF16"]


def swap(array):
    return array.view(f"u{array.itemsize}").byteswap().view(array.dtype)


def findings(*models):
    with NumpyServer(*models, grpc_port=None) as server, Client(server.http_url) as client:
        return [each for each in probe_server(client).results if each.verdict == "failed"]


def test_the_bfloat16_answers_bit_for_bit():
    assert {case.name: to_bytes(case.expected).hex(" ", 2) for case in cases_for("BF16")} == {
        "zeros": "0000 0080 0000 0000 c03f",
        "negatives": "70c0 c0bf c9c2 90c0",
        "large": "407f e071 c0fe",
        "small": "4001 e00d 70b5",
        "cancellation": "0000 0000 003c 0000",
        "identical": "0040 4040 c9c0 4d3e",
        "rounding": "803f 823f 8143 81bf",
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("add", "fault"),
    [
        (lambda a, b: swap(a) + swap(b), "reads {} in big-endian order"),
        (lambda a, b: swap(a + b), "writes {} in big-endian order"),
        (lambda a, b: swap(swap(a) + swap(b)), "reads {} in big-endian order and writes it so"),
    ],
)
def test_each_swap_is_told_from_the_others(add, fault):
    failed = findings(*(adder(datatype, add) for datatype in WIDE))
    assert {each.fault for each in failed} == {fault.format(datatype) for datatype in WIDE}


def high_half(array):
    """What a big-endian server gets by taking the first two bytes of each int32."""
    return array.astype(">i4").view(">i2")[::2].astype(np.int16)


def truncated(a, b):
    bits = (a.astype(np.float32) + b.astype(np.float32)).view(np.uint32) & np.uint32(0xFFFF0000)
    return bits.view(np.float32).astype(ml_dtypes.bfloat16)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("datatype", "add", "fault"),
    [
        ("INT16", lambda a, b: high_half(a) + high_half(b), "narrows typed INT16 by position"),
        ("INT64", lambda a, b: (a * 1.0 + b).astype(a.dtype), "through 64-bit floats"),
        ("FP64", lambda a, b: np.float64(np.float32(a) + np.float32(b)), "FP64 in 32 bits"),
        ("BF16", truncated, "truncates BF16"),
        ("BF16", lambda a, b: (a.view("f2") + b.view("f2")).view(a.dtype), "bits for FP16"),
        ("FP16", lambda a, b: (a.view("u2") + b.view("u2")).view(a.dtype), "bits as integers"),
        ("FP32", lambda a, b: a + b + np.float32(0), "loses the sign of zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_faults_are_named(datatype, add, fault):
    failed = findings(adder(datatype, add))
    assert failed and all(fault in each.fault for each in failed)


@pytest.mark.parametrize(
    ("datatype", "add", "detail"),
    [
        ("INT16", lambda a, b: a, "255 + 1 gave 255 (ff 00), not 256 (00 01)"),
        ("FP32", lambda a, b: a * np.float32("nan"), "1.5 + 2.25 gave nan"),
        ("BOOL", lambda a, b: a | b, "True + True gave True (01), not False (00)"),
        ("BYTES", lambda a, b: a, "b'caf\\xc3\\xa9' + b' au lait' gave b'caf\\xc3\\xa9', not"),
        ("INT32", lambda a, b: (a + b)[:2], "expected INT32 [5], but found INT32 [2]"),
        ("INT32", lambda a, b: np.int64(a + b), "expected INT32 [5], but found INT64 [5]"),
        ("INT32", lambda a, b: 1 // 0, "the server answered 500: ZeroDivisionError"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_unknown_fault_fails_without_a_guess(datatype, add, detail):
    failed = findings(adder(datatype, add))
    assert [each.encoding for each in failed] == ["binary", "json"]
    assert all(each.fault is None and each.detail.startswith(detail) for each in failed)


def test_right_answers_beside_a_refusal_name_no_fault():
    def refuses_zeros(a, b):
        return a + b if float(a[0]) else 1 // 0

    failed = findings(adder("BF16", refuses_zeros))
    assert [(each.case, each.fault) for each in failed] == [("zeros", None)]


def test_big_endian_length_prefixes_in_answers(monkeypatch):
    from endian.serialization.kserve import tensors

    right = tensors.to_raw

    def to_raw(array, datatype):
        if not isinstance(array.flat[0], str):  # The client's, which are bytes.
            return right(array, datatype)
        items = [each.encode() for each in array]
        return memoryview(b"".join(len(item).to_bytes(4, "big") + item for item in items))

    monkeypatch.setattr(tensors, "to_raw", to_raw)
    (failed,) = findings(adder("BYTES"))
    assert failed.fault == "writes BYTES length prefixes in big-endian order"


def test_missing_models_are_skipped_unless_asked_for():
    with NumpyServer(adder("BF16")) as server, Client(server.grpc_url) as client:
        assert (
            sorted(each.verdict for each in probe_server(client).results)
            == ["ok"] * 7 + ["skipped"] * 13
        )
        assert [each.verdict for each in probe_server(client, ["BF16"]).results] == ["ok"] * 7
        with pytest.raises(MalformedError, match="does not serve add_int8"):
            probe_server(client, ["BF16", "INT8"])
        with pytest.raises(MalformedError, match="'bf16' is none of BOOL"):
            probe_server(client, ["bf16"])
    with pytest.raises(MalformedError, match=r"none of the probe's models.*--write-models"):
        findings()


@pytest.mark.parametrize(
    ("extensions", "verdict"), [([], "skipped"), (["binary_tensor_data"], "failed")]
)
def test_binary_data_is_required_only_of_a_server_that_claims_it(extensions, verdict):
    def respond(request, connection):
        body, answer = request.read(), http_answer({"extensions": extensions})
        if "Inference-Header-Content-Length" in request.headers:
            answer = http_answer({"error": "JSON only"}, "400 Bad Request")
        elif body:
            first, second = json.loads(body)["inputs"]
            total = [a + b for a, b in zip(first["data"], second["data"], strict=True)]
            answer = http_answer({"outputs": [first | {"name": "OUTPUT", "data": total}]})
        connection.sendall(answer)

    with scripted_server(respond) as url, Client(url) as client:
        assert [each.verdict for each in probe_server(client, ["INT32"]).results] == [verdict, "ok"]
        if not extensions:
            with pytest.raises(UnsupportedError, match=r"nothing was tested.*JSON only"):
                probe_server(client, ["BF16"])


def test_being_refused_entry_is_no_finding():
    def respond(request, connection):
        connection.sendall(http_answer({}, "403 Forbidden" if request.read() else "200 OK"))

    with (
        scripted_server(respond) as url,
        Client(url) as client,
        pytest.raises(ServerError, match="403"),
    ):
        probe_server(client)
