"""The reader of ORT models, checkpoints and adapters, and the conversions in both directions."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from endian.serialization import open_model, ort
from endian.serialization.formats import Format
from fuzz.samples import nested_model
from tests.serialization.ort.adapters import adapter


def seeds() -> Iterator[bytes]:
    yield ort.from_onnx(nested_model())
    yield adapter([("a", 5, [1, 2], b"\1\0\2\1"), ("b", 1, [], b"\0\0\xc0\x3f")])
    arrays = {"w": np.int16([[1, 258]]), "text": np.array(["é"]), "f": np.float32(1.5)}
    with tempfile.TemporaryDirectory() as folder:
        for external in False, True:
            ort.write_checkpoint(Path(folder, "ck"), arrays, external=external, frozen=["f"])
            yield Path(folder, "ck").read_bytes()


def check(data: bytes) -> None:
    with open_model(data) as opened:
        for tensor in opened.values():
            assert tensor.numpy().shape == tensor.shape
        assert isinstance(opened.metadata, dict)
    if opened.format is Format.ORT:
        model = ort.to_onnx(data)
        again = open_model(ort.from_onnx(model))
        assert {tensor.name for tensor in model.graph.initializer} <= set(again)
