"""`open_model` against `onnx.load` plus `to_array`, and how it scales."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.harness import KOKORO, best_times, hub_model, report, write_weights
from endian.serialization import open_model

# Run in a process of its own, so that the peak is that of the visit alone.
VISIT = """
import sys, tracemalloc
from endian.serialization import open_model
tracemalloc.start()
with open_model(sys.argv[1]) as model:
    for tensor in model.values():
        tensor.numpy(copy=True)
print(tracemalloc.get_traced_memory()[1])
"""


def peer(path: Path) -> list[np.ndarray]:
    return [onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer]


def listing(path: Path) -> list[object]:
    with open_model(path) as model:
        return [(tensor.name, tensor.type, tensor.shape) for tensor in model.values()]


def copies(path: Path) -> list[np.ndarray]:
    with open_model(path) as model:
        return [tensor.numpy(copy=True) for tensor in model.values()]


def kokoro() -> None:
    path = hub_model(KOKORO)
    opened, copied, loaded = best_times(*(partial(job, path) for job in (listing, copies, peer)))
    report("open and list Kokoro", opened, loaded, speedup=12)
    report("copy out every tensor of Kokoro", copied, loaded, speedup=2.5)
    peak = int(subprocess.check_output([sys.executable, "-c", VISIT, path]))
    allowed = max(array.nbytes for array in copies(path)) + 32e6
    name = "memory to visit Kokoro, against its largest tensor plus 32 MB"
    report(name, peak / 1e6, allowed / 1e6, at_most=1, unit="MB")


def scaling(folder: Path) -> None:
    for what, small, large in (
        ("tensors", (10_000, 64), (100_000, 64)),
        ("bytes", (8, 8 << 20), (8, 80 << 20)),
    ):
        paths = [write_weights(folder / name, *size) for name, size in (("a", large), ("b", small))]
        times = best_times(*(partial(copies, path) for path in paths), rounds=3)
        report(f"open and copy ten times the {what}", *times, at_most=12)


def main() -> None:
    kokoro()
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder))


if __name__ == "__main__":
    main()
