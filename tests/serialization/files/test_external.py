import os

import pytest

from endian import ElementType, MalformedError
from endian.serialization import open_model, to_array
from tests.serialization.models import external, model_of

FLOATS = bytes.fromhex("00 00 c0 3f 00 00 00 c0")


def floats(**entries):
    return external("w", ElementType.FLOAT, [2], **entries)


def through_a_file(tensor, folder):
    (folder / "m.onnx").write_bytes(model_of(dense=[tensor]).SerializeToString())
    with open_model(folder / "m.onnx") as model:
        return model["w"].numpy()


@pytest.fixture(params=[to_array, through_a_file])
def read(request):
    return request.param


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "mon modèle"
    (folder / "sub").mkdir(parents=True)
    (folder / "sub" / "pöids 1.bin").write_bytes(bytes(16) + FLOATS)
    (folder / "w.bin").write_bytes(bytes(16) + FLOATS + b"tail")
    (tmp_path / "secret").write_bytes(FLOATS)
    return folder


def test_external_data_is_swapped(read, folder):
    for tensor in (
        floats(location="w.bin", offset=16, length=8, basepath="/ignored"),
        floats(location="./sub/../sub/pöids 1.bin", offset=16),
        floats(location="w.bin", offset=16),
        floats(location="w.bin", offset=16, length=0),
    ):
        before = tensor.SerializeToString()
        array = read(tensor, folder)
        assert array.tolist() == [1.5, -2] and not array.flags.writeable
        assert tensor.SerializeToString() == before


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "'gone.bin' is missing"),
        ({"location": "w.bin", "offset": 24}, "too short: 8 bytes are needed at offset 24"),
        ({"location": "w.bin", "offset": 16, "length": 2**60}, "too short"),
        ({"location": "w.bin", "offset": 16, "length": 4}, "needs 8 bytes, but found 4"),
        ({"location": "w.bin", "offset": 16, "length": 12}, "needs 8 bytes, but found 12"),
        ({"location": "w.bin", "offset": -1}, "offset must be a whole number"),
        ({"location": "w.bin", "length": "9" * 5000}, "length must be a whole number"),
        ({"location": "../secret"}, "outside the model's folder"),
        ({"location": "sub/../../secret"}, "outside the model's folder"),
        ({"location": "..\\secret"}, "outside the model's folder"),
        ({"location": "/secret"}, "outside the model's folder"),
        ({"location": "sub"}, "not a regular file"),
        ({"location": "a\0b"}, "needs a file name"),
        ({"location": "x" * 5000}, "is unusable"),
        ({}, "needs a file name"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_references_name_the_tensor(read, folder, entries, message):
    with pytest.raises(MalformedError, match=f"tensor 'w': .*{message}"):
        read(floats(**entries), folder)


def test_links_may_not_leave_the_folder(read, folder):
    (folder / "in").symlink_to("w.bin")
    (folder / "out").symlink_to("../secret")
    (folder / "up").symlink_to("..")
    assert read(floats(location="in", offset=16, length=8), folder).tolist() == [1.5, -2]
    for location in ("out", "up/secret"):
        with pytest.raises(MalformedError, match="outside the model's folder"):
            read(floats(location=location), folder)


def test_a_pipe_is_refused_not_waited_for(read, folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(MalformedError, match="not a regular file"):
        read(floats(location="pipe"), folder)


def test_an_lfs_pointer_in_place_of_the_data(read, folder):
    (folder / "w.bin").write_text("version https://git-lfs.github.com/spec/v1\nsize 8\n")
    with pytest.raises(MalformedError, match="git lfs pull"):
        read(floats(location="w.bin", length=8), folder)


def test_without_a_folder_nothing_is_guessed():
    with pytest.raises(MalformedError, match=r"tensor 'w'.*pass base_dir"):
        to_array(floats(location="w.bin"))


def test_the_hugging_face_cache_layout(tmp_path, cli):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    tensor = floats(location="model.onnx_data")
    (blobs / "1").write_bytes(model_of(dense=[tensor]).SerializeToString())
    (blobs / "2").write_bytes(FLOATS)
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2")
    assert to_array(tensor, snapshot / "model.onnx").tolist() == [1.5, -2]
    assert cli("convert", snapshot / "model.onnx", tmp_path / "m.ort").code == 0
    for path in (snapshot / "model.onnx", tmp_path / "m.ort"):
        assert open_model(path)["w"].numpy().tolist() == [1.5, -2]


def test_one_file_a_tensor_does_not_exhaust_descriptors(tmp_path):
    tensors = []
    for index in range(300):
        with (tmp_path / str(index)).open("wb") as file:
            file.write(FLOATS)
            file.truncate(1 << 16)
        tensors.append(external(str(index), ElementType.UINT8, [8], location=index, length=8))
    (tmp_path / "m").write_bytes(model_of(dense=tensors).SerializeToString())
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    arrays = [tensor.numpy() for tensor in open_model(tmp_path / "m").values()]
    assert len(os.listdir("/proc/self/fd")) - before < 250  # noqa: PTH208
    assert {array.tobytes() for array in arrays} == {FLOATS}


def test_offsets_past_4_gigabytes(read, folder):
    with (folder / "big.bin").open("wb") as file:
        file.seek(5 << 30)
        file.write(FLOATS)
    assert read(floats(location="big.bin", offset=5 << 30), folder).tolist() == [1.5, -2]
