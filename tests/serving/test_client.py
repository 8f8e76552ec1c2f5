"""The client against our server, over both protocols."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import endian
from endian import LimitError, Limits, MalformedError, UnsupportedError
from endian.serving import Client, ServerError, TransportError
from tests.serialization.kserve.samples import sample
from tests.serving.sums import ALL_OK, check_all
from tests.serving.support import NumpyServer, adder, url_of

ONES = {"INPUT0": np.int32([1]), "INPUT1": np.int32([1])}


def test_every_datatype_in_every_encoding(client):
    assert check_all(client.infer) == ALL_OK


@pytest.mark.parametrize(("datatype", "doubled"), [("INT16", [2, 516, -4]), ("BF16", [3, -4])])
def test_arrays_of_either_order_go_in_and_native_ones_come_out(client, datatype, doubled):
    foreign = sample(datatype, foreign=True)
    before = foreign.tobytes()
    inputs = {"INPUT0": foreign, "INPUT1": sample(datatype)}
    found = client.infer(f"add_{datatype.lower()}", inputs, outputs=["OUTPUT"], version=1)["OUTPUT"]
    assert found.tolist() == doubled
    assert found.dtype.isnative and not found.flags.writeable
    assert foreign.tobytes() == before


def test_more_than_grpcs_default_of_4_mb(client):
    values = np.arange(1_500_000, dtype=np.int32)
    found = client.infer("add_int32", {"INPUT0": values, "INPUT1": values[::-1]})["OUTPUT"]
    assert found.shape == values.shape and (found == 1_499_999).all()


def test_health_and_metadata(client):
    assert client.is_live() and client.is_ready() and client.is_ready("add_bf16", version="1")
    assert not client.is_ready("absent") and not client.is_ready("add_bf16", version=2)
    assert client.server_metadata() == {
        "name": "endian",
        "version": endian.__version__,
        "extensions": [
            "binary_tensor_data",
            "model_configuration",
            "model_repository",
            "statistics",
        ],
    }
    assert client.model_metadata("add_bf16") == {
        "name": "add_bf16",
        "versions": ["1"],
        "platform": "onnxruntime_onnx",
        "inputs": [{"name": name, "datatype": "BF16", "shape": [-1]} for name in ONES],
        "outputs": [{"name": "OUTPUT", "datatype": "BF16", "shape": [-1]}],
    }
    tensor = {"data_type": "TYPE_STRING", "dims": [-1]}
    assert client.model_config("add_bytes") == {
        "name": "add_bytes",
        "platform": "onnxruntime_onnx",
        "backend": "onnxruntime",
        "max_batch_size": 0,
        "input": [{"name": name, **tensor, "optional": False} for name in ONES],
        "output": [{"name": "OUTPUT", **tensor}],
    }


def test_a_models_name_stays_a_name(protocol):
    name = "modèle {1} %2F?x#y+"
    with NumpyServer(adder("INT32", name=name)) as server, Client(url_of(server, protocol)) as c:
        assert c.infer(name, ONES)["OUTPUT"].tolist() == [2]
        assert not c.is_ready("../health")


def test_16_bit_floats_are_refused_before_sending_as_values(client):
    with pytest.raises(UnsupportedError, match=r"input 'INPUT0': BF16 .*use (binary|raw)"):
        client.infer("add_bf16", {"INPUT0": sample("BF16")}, binary=False)


def test_threads_share_a_client(client):
    def add(number):
        inputs = {"INPUT0": np.int32([number]), "INPUT1": np.int32([258])}
        return int(client.infer("add_int32", inputs)["OUTPUT"][0])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add, range(48))) == list(range(258, 306))


def test_a_timeout_leaves_the_client_usable(protocol):
    release = threading.Event()
    slow = adder("INT32", lambda a, b: release.wait(60) and a + b)
    with NumpyServer(slow) as server, Client(url_of(server, protocol)) as client:
        with pytest.raises(TransportError, match=r"did not answer within 0\.2 s"):
            client.infer("add_int32", ONES, timeout=0.2)
        release.set()
        inputs = ONES | {"INPUT0": np.int32([257])}
        assert client.infer("add_int32", inputs)["OUTPUT"].tolist() == [258]


def test_an_answer_over_the_limit(server, protocol):
    inputs = dict.fromkeys(ONES, np.zeros(1000, np.int32))
    with Client(url_of(server, protocol), limits=Limits(max_request_bytes=1000)) as client:
        with pytest.raises(
            LimitError, match=r"the answer's size is 4,\d+, over the limit of 1,000"
        ):
            client.infer("add_int32", inputs)
        assert client.is_live()


def test_a_server_error_survives_pickling():
    error = pickle.loads(pickle.dumps(ServerError("no", 400)))
    assert (error.message, error.status, str(error)) == ("no", 400, "the server answered 400: no")


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("localhost:8000", {}, "such as http://localhost:8000"),
        ("ftp://localhost", {}, "not a server's URL"),
        ("http://", {}, "not a server's URL"),
        ("http://local host", {}, "not a server's URL"),
        ("http://localhost:port", {}, "not valid"),
        (
            "http://me:secret@localhost",
            {},
            "^a URL cannot hold a user name or password: use a header$",
        ),
        ("grpc://localhost/path", {}, "must end after its port"),
        ("me:secret@localhost:8000", {}, "^a URL cannot hold a user name or password"),
        ("localhost?token=secret", {}, "^a URL cannot have a query or a fragment"),
        ("http://localhost", {"timeout": 0}, "more than 0 seconds"),
        ("http://localhost", {"headers": {"a": "1\r\nb: 2"}}, "printable ASCII"),
        ("http://localhost", {"headers": {"a b": "1"}}, "not a header's name"),
        ("http://localhost", {"headers": {"Content-Length": "1"}}, "sets the header"),
        ("http://localhost", {"ca_file": "ca.pem"}, "needs an https://"),
        ("https://localhost", {"ca_file": "absent.pem"}, "absent.pem: cannot read"),
        ("grpcs://localhost", {"ca_file": "absent.pem"}, "absent.pem: cannot read"),
    ],
)
def test_bad_settings_are_refused_before_connecting(url, options, message):
    with pytest.raises(MalformedError, match=message):
        Client(url, **options)


def test_a_stray_errno_of_grpcio_costs_no_call():
    grpc = pytest.importorskip("grpc")

    class Stray(grpc.RpcError):
        def details(self):
            return "failed to connect to all addresses; last error: UNKNOWN: x: Invalid argument"

    with NumpyServer(adder("INT32", name="m")) as server, Client(url_of(server, "grpc")) as client:
        methods = client._transport._methods
        real = methods["ModelInfer"]

        def fail_once(*_, **__):
            methods["ModelInfer"] = real
            raise Stray

        methods["ModelInfer"] = fail_once
        assert client.infer("m", ONES)["OUTPUT"].tolist() == [2]
