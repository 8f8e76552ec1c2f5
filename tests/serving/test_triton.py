"""Against Triton's own client and server."""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from endian.serving import Client, ServerError, TransportError
from tests.serving.peers import tritonclient_python, tritonserver_packages
from tests.serving.sums import ALL_OK
from tests.serving.support import running, url_of
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.endian("little")]


def test_tritonclient_gets_right_answers_from_our_server_on_s390x(big_server, protocol):
    address = url_of(big_server, protocol).partition("//")[2]
    command = [tritonclient_python(), "-m", "tests.serving.with_tritonclient", protocol, address]
    report = json.loads(subprocess.check_output(command, cwd=ROOT, timeout=120))
    any_size = [-1] if protocol == "http" else ["-1"]  # Protobuf's JSON quotes an int64.
    assert report["sums"] == ALL_OK
    assert report["compressed"] == ["ok", "ok"]
    assert report["health"] == [True, True, True, False]
    assert report["server"] == "endian"
    assert report["output"] == {"name": "OUTPUT", "datatype": "BF16", "shape": any_size}
    assert (report["input"]["data_type"], report["input"]["dims"]) == ("TYPE_BF16", any_size)
    assert report["error"] == "input 'INPUT0': the datatype is FP32, but the model takes BF16"
    assert report["in_one_process"] == "ok"
    assert report["index"] == {"name": "add_bf16", "version": "1", "state": "READY"}
    statistics = report["statistics"]
    (batch,) = statistics["batch_stats"]
    assert int(statistics["inference_stats"]["fail"]["count"]) >= 1
    assert int(batch["compute_infer"]["count"]) == int(statistics["inference_count"]) >= 4


def is_ready(url):
    with suppress(TransportError), Client(url, timeout=5) as client:
        return client.is_ready()


@pytest.fixture(scope="module")
def triton(repository, tmp_path_factory):
    """The real server, on the probe's own config.pbtxt files with only their backend changed."""
    if platform.machine() != "x86_64" or sys.version_info >= (3, 13):
        pytest.skip("this tritonserver and its NumPy 1 need x86-64, and Python 3.12 or older")
    packages, folder = tritonserver_packages(), tmp_path_factory.mktemp("triton")
    for model in repository.iterdir():
        (target := folder / "models" / model.name / "1").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("triton_model.py"), target / "model.py")
        config = (model / "config.pbtxt").read_text().replace('"onnxruntime"', '"python"')
        (target.parent / "config.pbtxt").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        http, grpc = a.getsockname()[1], b.getsockname()[1]
    home = packages / "pytriton" / "tritonserver"
    command = [
        home / "bin" / "tritonserver",
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={home / 'backends'}",
        *("--http-address=127.0.0.1", f"--http-port={http}"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={grpc}"),
        *("--allow-metrics=false", "--exit-timeout-secs=5"),
    ]
    libraries = [str(packages / "nvidia_pytriton.libs"), sysconfig.get_config_var("LIBDIR")]
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        # The backend ignores PYTHONPATH, and takes the environment of the first python3 it finds.
        "PATH": f"{packages.parents[2] / 'bin'}{os.pathsep}{os.defpath}",
    }
    urls = SimpleNamespace(http_url=f"http://127.0.0.1:{http}", grpc_url=f"grpc://127.0.0.1:{grpc}")
    with (
        (folder / "log").open("w") as log,
        running(command, env=environment, stdout=log, stderr=log) as process,
    ):
        deadline = time.monotonic() + 120
        # Its log says that a service has started before that service listens.
        while not all(map(is_ready, vars(urls).values())):
            assert process.poll() is None and time.monotonic() < deadline, (
                folder / "log"
            ).read_text()
            time.sleep(0.2)
        yield urls


def test_our_client_on_s390x_gets_right_answers_from_tritonserver(triton, big_agent, protocol):
    assert big_agent("sums", url_of(triton, protocol)) == ALL_OK
    report = big_agent("probe", url_of(triton, protocol))
    assert [each["verdict"] for each in report["results"]] == ["ok"] * 32


def test_tritonservers_metadata_and_errors(triton, protocol):
    with Client(url_of(triton, protocol)) as client:
        assert client.is_live() and client.is_ready() and client.is_ready("add_bf16", version=1)
        assert not client.is_ready("absent") and not client.is_ready("add_bf16", version=2)
        assert client.server_metadata()["name"] == "triton"
        outputs = client.model_metadata("add_bf16")["outputs"]
        assert outputs == [{"name": "OUTPUT", "datatype": "BF16", "shape": [-1]}]
        config = client.model_config("add_bytes")
        assert (config["backend"], config["input"][0]["data_type"]) == ("python", "TYPE_STRING")
        with pytest.raises(ServerError, match="unknown model: 'absent'"):
            client.infer("absent", {"INPUT0": np.int8([1])})
        with pytest.raises(ServerError, match="unknown model: 'absent'"):
            client.model_metadata("absent")
        with pytest.raises(ServerError, match=r"'INT8'.*expects 'BF16'"):
            client.infer("add_bf16", {"INPUT0": np.int8([1]), "INPUT1": np.int8([1])})
        ones = dict.fromkeys(["INPUT0", "INPUT1"], np.ones(1, ml_dtypes.bfloat16))
        assert client.infer("add_bf16", ones, outputs=["OUTPUT"])["OUTPUT"].tolist() == [2]
        inputs = {"INPUT0": np.float32([np.inf, np.nan]), "INPUT1": np.float32([1, 1])}
        assert (
            str(client.infer("add_fp32", inputs, binary=False)["OUTPUT"].tolist()) == "[inf, nan]"
        )
