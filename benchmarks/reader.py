"""`open_model` against `onnx.load` plus `to_array`, and how it scales."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.harness import KOKORO, allocated, fresh_times, hub_model, report, write_weights
from endian.serialization import open_model


def peer(path: Path) -> list[np.ndarray]:
    return [onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer]


def listing(path: Path) -> list[object]:
    with open_model(path) as model:
        return [(tensor.name, tensor.type, tensor.shape) for tensor in model.values()]


def copies(path: Path) -> list[np.ndarray]:
    with open_model(path) as model:
        return [tensor.numpy(copy=True) for tensor in model.values()]


def visit(path: Path) -> None:
    with open_model(path) as model:
        for tensor in model.values():
            tensor.numpy(copy=True)


def kokoro() -> None:
    path = hub_model(KOKORO)
    for warm_up in listing, peer:  # Imports, and the emulator's translation of the code.
        warm_up(Path(__file__).parent.parent / "examples" / "models" / "mlp.onnx")
    opened, copied, loaded = fresh_times(*((job, path) for job in (listing, copies, peer)))
    report("open and list Kokoro", opened, loaded, speedup=12)
    report("copy out every tensor of Kokoro", copied, loaded, speedup=2.5)
    allowed = max(array.nbytes for array in copies(path)) / 1e6 + 32
    name = "memory to visit Kokoro, against its largest tensor plus 32 MB"
    report(name, allocated(partial(visit, path)), allowed, at_most=1, unit="MB")


def scaling(folder: Path) -> None:
    for what, small, large in (
        ("tensors", (10_000, 64), (100_000, 64)),
        ("bytes", (8, 8 << 20), (8, 80 << 20)),
    ):
        paths = [write_weights(folder / name, *size) for name, size in (("a", large), ("b", small))]
        times = fresh_times(*((copies, path) for path in paths), rounds=3)
        report(f"open and copy ten times the {what}", *times, at_most=12)


def main() -> None:
    kokoro()
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder))


if __name__ == "__main__":
    main()
