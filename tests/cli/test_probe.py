import json
import socket

import onnx
import pytest

from tests.serving.support import NumpyServer, adder, adders, http_answer, scripted_server


def test_write_models(cli, tmp_path):
    folder = tmp_path / "new" / "modèles"
    for _ in range(2):
        done = cli("probe", "--write-models", folder)
        assert (done.code, done.out) == (0, f"wrote 14 models to {folder}\n")
    assert len(list(folder.glob("add_*/1/model.onnx"))) == 14
    assert (folder / "add_bf16" / "config.pbtxt").read_text().splitlines() == [
        'name: "add_bf16"',
        'backend: "onnxruntime"',
        "max_batch_size: 0",
        'input { name: "INPUT0" data_type: TYPE_BF16 dims: [ -1 ] }',
        'input { name: "INPUT1" data_type: TYPE_BF16 dims: [ -1 ] }',
        'output { name: "OUTPUT" data_type: TYPE_BF16 dims: [ -1 ] }',
    ]
    graph = onnx.load(str(folder / "add_bf16" / "1" / "model.onnx")).graph
    assert [node.op_type for node in graph.node] == ["Add"]
    assert [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)] == [16] * 3


def test_write_models_replaces_nothing(cli, tmp_path):
    (tmp_path / "add_bf16").mkdir()
    (mine := tmp_path / "add_bf16" / "config.pbtxt").write_text("mine")
    done = cli("probe", "--write-models", tmp_path)
    assert done.code == 2 and "exists and differs" in done.err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    assert cli("probe", "--write-models", mine).code == 2 and mine.read_text() == "mine"


def test_a_right_server_passes(cli):
    with NumpyServer(*adders()) as server:
        done = cli("probe", server.http_url)
        report = cli("probe", server.grpc_url, "--json", "--datatype", "int16")
    assert done.code == 0 and done.out.endswith("\n32 ok, 0 failed, 0 skipped\n")
    row = {"datatype": "INT16", "case": "sums", "verdict": "ok", "detail": "", "fault": None}
    assert json.loads(report.out) == {
        "url": server.grpc_url,
        "ok": True,
        "results": [row | {"encoding": "raw"}, row | {"encoding": "typed"}],
    }


def test_a_server_with_few_of_the_models_proves_little(cli):
    with NumpyServer(adder("INT8", lambda a, b: a + b)) as server:
        done = cli("probe", server.http_url)
        assert cli("probe", server.http_url, "--datatype=INT8").code == 0
    assert done.code == 1 and "NOT PROVEN: 13 datatypes were not tested" in done.out


def test_a_wrong_server_is_a_finding(cli):
    with NumpyServer(adder("INT32", lambda a, b: a.byteswap() + b.byteswap())) as server:
        done = cli("probe", server.http_url)
    assert done.code == 1
    assert "1 + 0 gave 16777216 (00 00 00 01), not 1 (01 00 00 00)" in done.out
    assert "\nthe server reads INT32 in big-endian order (binary)\n" in done.out
    assert done.out.endswith("0 ok, 2 failed, 13 skipped\n")


def test_headers_are_sent_and_the_servers_words_are_escaped(cli):
    def respond(request, connection):
        words = f"\x1b[2J{request.headers['Authorization']}"
        connection.sendall(http_answer({"error": words}, "401 Unauthorized"))

    with scripted_server(respond) as url:
        done = cli("probe", url, "-H", "Authorization: Bearer a:b")
    assert (done.code, done.err) == (
        2,
        "endian: error: the server answered 401: \\x1b[2JBearer a:b\n",
    )


def test_no_server(cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = cli("probe", f"http://127.0.0.1:{reserved.getsockname()[1]}")
    assert done.code == 3 and "Connection refused" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "one of the arguments URL --write-models is required"),
        (["localhost:8000"], "such as http://localhost:8000"),
        (["http://localhost", "-H", "token"], "'NAME: VALUE'"),
        (["http://localhost", "--datatype", "FP8"], "invalid choice"),
    ],
)
def test_bad_usage(cli, arguments, message):
    done = cli("probe", *arguments)
    assert done.code == 2 and message in done.err
