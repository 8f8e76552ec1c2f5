"""Real models, from files and from Triton's folders."""

import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper

from endian import EndianError
from endian.serving import Client, Server, ServerError
from tests.serving.sums import ALL_OK, check_all
from tests.support import CASES, corpus

pytest.importorskip("onnxruntime")

X = 'input { name: "x" data_type: TYPE_INT32 dims: [ 2 ] }'


def scaler(factor, shape=("N", 2), element=TensorProto.INT32, operator="Mul"):
    x, y = (helper.make_tensor_value_info(name, element, shape) for name in "xy")
    k = helper.make_tensor("k", element, [], [factor])
    graph = helper.make_graph([helper.make_node(operator, ["x", "k"], ["y"])], "g", [x], [y], [k])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return model.SerializeToString()


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def test_the_probes_repository(repository):
    with Server(repository) as server, Client(server.grpc_url) as client:
        assert check_all(client.infer) == ALL_OK
        uneven = {"INPUT0": np.float32([1, 2]), "INPUT1": np.float32([1, 2, 3])}
        with pytest.raises(ServerError, match=r"INVALID_ARGUMENT: .*cannot run on .*broadcast"):
            client.infer("add_fp32", uneven)


def test_a_files_name_is_its_stem(tmp_path):
    tree(tmp_path, {"mon modèle.v2.ONNX": scaler(258), "any.onnx": scaler(2, shape=None)})
    files = [*sorted(tmp_path.iterdir()), CASES / "sparse_add.onnx"]
    with Server(*files) as server, Client(server.http_url) as client:
        assert server.models == ("any", "mon modèle.v2", "sparse_add")
        assert client.infer("mon modèle.v2", {"x": np.int32([[1, -2]])})["y"].tolist() == [
            [258, -516]
        ]
        assert client.infer("any", {"x": np.int32([[[129]]])})["y"].tolist() == [[[258]]]
        (x,) = client.model_metadata("sparse_add")["inputs"]
        (y,) = client.infer("sparse_add", {x["name"]: np.zeros(x["shape"], np.float32)}).values()
        assert y.ravel().tolist() == [0, 1.5, 0, 0, -2]


def test_versions_and_layouts(tmp_path):
    files = {
        "newest/2/model.onnx": scaler(2),
        "newest/10/MODEL.ONNX": scaler(10),
        "newest/.ipynb_checkpoints/x": "",
        "all/Config.pbtxt": 'version_policy { all {} } default_model_filename: "net.onnx"',
        "all/1/net.onnx": scaler(1),
        "all/3/net.onnx/model.onnx": scaler(3),
        "2024/1/model.onnx": scaler(24),
        "README.md": "",
        "notes/x": "",
    }
    with Server(tree(tmp_path, files)) as server, Client(server.http_url) as client:

        def factor(model, version=""):
            return client.infer(model, {"x": np.int32([[1, 1]])}, version=version)["y"][0, 0]

        assert sorted(server.models) == ["2024", "all", "newest"]
        assert [factor("newest"), factor("all"), factor("all", 1), factor("2024")] == [10, 3, 1, 24]
        assert client.model_metadata("all")["versions"] == ["1", "3"]
        assert not client.is_ready("newest", version=2)
    with Server(tmp_path / "newest", grpc_port=None) as server:
        assert server.models == ("newest",)


def test_batching_and_reshape(tmp_path):
    reshaped = "data_type: TYPE_INT32 dims: [ 1, 2 ] reshape { shape: [ 2 ] }"
    config = f'max_batch_size: 2 input {{ name: "x" {reshaped} }} output {{ name: "y" {reshaped} }}'
    tree(tmp_path, {"m/config.pbtxt": config, "m/1/model.onnx": scaler(2)})
    with Server(tmp_path) as server, Client(server.grpc_url) as client:
        assert client.model_metadata("m")["inputs"][0]["shape"] == [-1, 1, 2]
        assert client.model_config("m")["output"][0]["reshape"] == {"shape": [2]}
        found = client.infer("m", {"x": np.int32([[[1, 2]], [[3, 129]]])})["y"]
        assert found.tolist() == [[[2, 4]], [[6, 258]]]
        with pytest.raises(ServerError, match=r"batch size is 3, over max_batch_size \(2\)"):
            client.infer("m", {"x": np.zeros((3, 1, 2), np.int32)})


def test_a_batched_model_of_unknown_rank(tmp_path):
    files = {"a/config.pbtxt": "max_batch_size: 2", "b/config.pbtxt": f"max_batch_size: 2 {X}"}
    tree(tmp_path, files | {f"{name}/1/model.onnx": scaler(2, shape=None) for name in "ab"})
    with Server(tmp_path) as server, Client(server.http_url) as client:
        for model in "ab":
            assert client.infer(model, {"x": np.int32([[1, 129]])})["y"].tolist() == [[2, 258]]
            with pytest.raises(ServerError, match=r"400: input 'x': the shape is \[\]"):
                client.infer(model, {"x": np.int32(1)})


def test_tritons_own_models(tmp_path):
    folder = corpus() / "triton-server"
    (tmp_path / "batched" / "1").mkdir(parents=True)
    shutil.copy(folder / "simple.onnx", tmp_path / "batched" / "1" / "model.onnx")
    tree(tmp_path, {"batched/config.pbtxt": "max_batch_size: 8"})
    files = [folder / f"{name}.onnx" for name in ("simple_string", "add_with_initializer")]
    with Server(tmp_path, *files) as server, Client(server.http_url) as client:
        first, second = np.arange(250, 266, dtype=np.int32)[None], np.full((1, 16), 3, np.int32)
        found = client.infer("batched", {"INPUT0": first, "INPUT1": second})
        assert found["OUTPUT0"].tolist() == [list(range(253, 269))]
        assert found["OUTPUT1"].tolist() == [list(range(247, 263))]
        with pytest.raises(ServerError, match=r"differ in batch size: \[1, 2\]"):
            client.infer("batched", {"INPUT0": first, "INPUT1": np.tile(second, (2, 1))})
        texts = {"INPUT0": first.astype(str), "INPUT1": second.astype(str)}
        found = client.infer("simple_string", texts, outputs=["OUTPUT1"])
        assert list(found) == ["OUTPUT1"] and found["OUTPUT1"][0, 0] == b"247"
        assert len(client.model_metadata("add_with_initializer")["inputs"]) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.onnx": b""}, "holds no model: a repository has NAME/1/model.onnx"),
        ({"m/config.pbtxt": ""}, "has no version"),
        ({"m/1/model.pt": b""}, "model.onnx: no such file"),
        ({"m/1/model.onnx": b""}, "empty"),
        ({"m/1/model.onnx": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS"),
        ({"m/1/model.onnx": scaler(1, operator="Nope")}, "model.onnx: onnxruntime cannot load it"),
        ('name: "other"', "config.pbtxt: the name is 'other', but the folder's is 'm'"),
        ("input {", "config.pbtxt: line 1"),
        ('default_model_filename: "../x.onnx"', "is a path"),
        ("version_policy { specific { versions: 2 } }", "asks for 2, which has no folder"),
        (X, "'x' is INT32 [2] in config.pbtxt, but INT32 [-1, 2] in the model"),
        ("max_batch_size: 2 " + X.replace("INT32", "BF16"), "'x' is BF16 [2] in config.pbtxt"),
        (X.replace('"x"', '"z"'), "names 'z', but the model has ['x']"),
        (
            {"m/config.pbtxt": "max_batch_size: 2", "m/1/model.onnx": scaler(1, shape=[3])},
            "max_batch_size is set, but its first dimension is 3",
        ),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_bad_repository_is_named(tmp_path, files, message):
    if isinstance(files, str):
        files = {"m/config.pbtxt": files, "m/1/model.onnx": scaler(1)}
    with pytest.raises(EndianError) as caught:
        Server(tree(tmp_path, files))
    assert message in str(caught.value) and str(tmp_path) in str(caught.value)


def test_two_models_of_one_name(tmp_path):
    tree(tmp_path, {"m.onnx": b"", "repository/m/1/model.onnx": b""})
    with pytest.raises(EndianError, match="both hold a model named 'm'"):
        Server(tmp_path / "m.onnx", tmp_path / "repository")
