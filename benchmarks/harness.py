"""What every benchmark shares: paired timing, and one line of output for each figure.

A benchmark is a module whose `main()` calls `report`. It runs as `python -m benchmarks.NAME`.
"""

import gc
import multiprocessing
import platform
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# A child's peak memory starts from its parent's, so the parent here must be small.
MEASURE = """
import os, subprocess, sys
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
for line in process.stdout:
    if line.startswith(b"ready on "):
        process.terminate()
_, status, usage = os.wait4(process.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def best_times(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's best time. Jobs take turns, so that a busy spell slows them all alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            gc.collect()
            best[index] = min(best[index], _seconds(job))
    return best


def _seconds(
    job: Callable[..., object], *arguments: object, clock: Callable[[], float] = time.perf_counter
) -> float:
    start = clock()
    result = job(*arguments)
    elapsed = clock() - start
    del result
    return elapsed


def fresh_times(
    *runs: tuple[Callable[[Path], object], Path],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Each run's best time, in a new process each: freed heap from one would speed the next."""
    context = multiprocessing.get_context("fork")
    with context.Pool(1, maxtasksperchild=1) as pool:
        times = [
            [pool.apply(_seconds, run, {"clock": clock}) for run in runs] for _ in range(rounds)
        ]
    return [min(column) for column in zip(*times, strict=True)]


def command_cost(*arguments: object, exit_code: int = 0) -> tuple[float, float]:
    """Return an endian command's CPU seconds and peak megabytes. A server stops once ready."""
    command = [sys.executable, "-m", "endian", *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, text=True)
    if done.returncode != exit_code or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes / 1024


def allocated(job: Callable[[], object]) -> float:
    """Peak megabytes that Python and NumPy allocate for `job`."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(
    name: str,
    ours: float,
    peer: float,
    *,
    speedup: float | None = None,
    at_most: float | None = None,
    unit: str = "s",
) -> None:
    """Print a figure. Its target is `peer / ours >= speedup`, or `ours / peer <= at_most`."""
    if speedup is not None:
        ratio, met = f"{peer / ours:.2f}x faster, target {speedup:g}x", peer / ours >= speedup
    elif at_most is not None:
        ratio, met = f"{ours / peer:.2f}x, target at most {at_most:g}x", ours / peer <= at_most
    else:
        raise ValueError("a figure needs a target")
    print(
        f"{'met   ' if met else 'MISSED'} [{platform.machine()}] {name}: "
        f"{ours:.4g} {unit} against {peer:.4g} {unit} ({ratio})",
        flush=True,
    )


def hub_model(repository: str, filename: str = "onnx/model.onnx") -> Path:
    """A public model from Hugging Face, downloaded once."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, filename))


def write_weights(path: Path, count: int, size: int, *, external: bool = False) -> Path:
    """Write a model that sums `count` BFLOAT16 initializers of `size` bytes each."""
    import numpy as np
    from onnx import TensorProto, helper

    floats = np.random.default_rng(0).normal(0, 0.05, min(size, 1 << 20) // 2).astype(np.float32)
    block = (floats.view(np.uint32) >> 16).astype("<u2")
    data = block.tobytes() * (size // block.nbytes)
    tensors = [TensorProto(name=f"w{at}", data_type=16, dims=[size // 2]) for at in range(count)]
    if external:
        with path.with_name(f"{path.name}.data").open("wb") as file:
            for tensor in tensors:
                entries = {"location": f"{path.name}.data", "offset": file.tell(), "length": size}
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in entries.items():
                    tensor.external_data.add(key=key, value=str(value))
                file.write(data)
    else:
        for tensor in tensors:
            tensor.raw_data = data
    total = helper.make_node("Sum", [tensor.name for tensor in tensors], ["y"])
    output = helper.make_tensor_value_info("y", TensorProto.BFLOAT16, [size // 2])
    graph = helper.make_graph([total], "weights", [], [output], tensors)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    path.write_bytes(model.SerializeToString())
    return path
