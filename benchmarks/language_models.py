"""GGUF and safetensors files: our speed beside their own packages', and what `check` finds.

Pass `convert`, `large`, `read` or `rates` to run only that part. Models are kept in the folder that
ENDIAN_BENCHMARK_MODELS names, if it is set.
"""

import filecmp
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  The safetensors package needs it for bfloat16.
import numpy as np
import safetensors.numpy

from benchmarks._llama import SMOLLM, smollm, tool
from benchmarks.harness import best_times, command_cost, fresh_times, hub_model, report
from benchmarks.reader import copies, listing
from endian import BlockType
from endian.core.byteorder import reordered
from endian.models import check
from endian.serialization import open_model
from endian.serialization.stored import storage
from tests.serialization.gguf.build import gguf_bytes

SAFETENSORS = [SMOLLM, "sentence-transformers/all-MiniLM-L6-v2", "openai/whisper-tiny"]
# ggml makes the other two only while it multiplies.
QUANTIZED = [b for b in BlockType if b.swap_width > 1 and b.name not in ("Q8_1", "Q8_K")]


def cpu_seconds(job: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    job()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def convert(folder: Path) -> None:
    source, ours, theirs = smollm(folder, "Q8_0"), folder / "ours", folder / "theirs"
    shutil.copy(source, theirs)
    peer = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", theirs, "big"]
    own = [sys.executable, "-m", "endian", "convert", source, ours, "--byteorder", "big"]
    run = partial(subprocess.run, input=b"YES\n", capture_output=True, check=True)
    times = [cpu_seconds(partial(run, command)) for command in (own, peer)]
    assert filecmp.cmp(ours, theirs, shallow=False)
    report("CPU to convert SmolLM2 Q8_0, against gguf_convert_endian", *times, speedup=20)


def large(folder: Path) -> None:
    """3 GB: Q4_K_M with each tensor repeated 29 times, so that the largest has 870 MB."""
    source, out = folder / "large.gguf", folder / "out.gguf"
    writer = gguf.GGUFWriter(source, "llama")
    tensors = gguf.GGUFReader(smollm(folder, "Q4_K_M")).tensors
    for tensor in tensors:
        data, kind = tensor.data, tensor.tensor_type
        writer.add_tensor_info(tensor.name, (29, *data.shape), data.dtype, 29 * data.nbytes, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(np.stack([tensor.data] * 29))
    writer.close()
    os.sync()
    peaks = []

    def ours() -> None:
        out.unlink(missing_ok=True)
        peaks.append(command_cost("convert", source, out, "--byteorder", "big")[1])

    def copy() -> None:
        out.unlink(missing_ok=True)
        with shutil.copyfile(source, out).open("rb") as file:
            os.fsync(file.fileno())

    name = f"convert {source.stat().st_size / 1e9:.1f} GB"
    report(f"{name}, against a copy with fsync", *best_times(ours, copy, rounds=3), at_most=2)
    report(f"memory to {name}", max(peaks), 150, at_most=1, unit="MB")
    source.unlink()
    out.unlink()


def peer_listing(path: Path) -> list[object]:
    return [(t.name, t.tensor_type, t.shape) for t in gguf.GGUFReader(path).tensors]


def read(folder: Path) -> None:
    cpu_times = partial(fresh_times, clock=time.process_time)
    path = smollm(folder, "Q4_K_M")
    times = cpu_times((listing, path), (peer_listing, path), rounds=1)
    report("CPU to list SmolLM2's GGUF tensors, against GGUFReader", *times, speedup=10)
    many = folder / "many.safetensors"
    safetensors.numpy.save_file({f"w{at}": np.ones((4, 4), "f4") for at in range(20_000)}, many)
    paths = {name: hub_model(name, "model.safetensors") for name in SAFETENSORS}
    for name, path in (paths | {"20,000 tensors of 64 bytes": many}).items():
        times = cpu_times((copies, path), (safetensors.numpy.load_file, path), rounds=7)
        report(f"CPU to copy out {name}, against load_file", *times, at_most=1)
    for path in paths.values():
        ours, theirs = open_model(path), safetensors.numpy.load_file(path)
        assert ours.keys() == theirs.keys()
        assert all(np.array_equal(ours[key].numpy(), array) for key, array in theirs.items())


def reversed_copy(path: Path, out: Path) -> set[str]:
    """Reverse every tensor under the same header. Returns those of 256 values that this changes."""
    changed = set()
    with open_model(path) as model, shutil.copyfile(path, out).open("r+b") as file:
        for key, tensor in model.items():
            extent = storage(tensor).values.extent()
            other = reordered(extent.view(), tensor.type, "little", "big")
            file.seek(extent.start)
            file.write(other)
            if np.prod(tensor.shape) >= 256 and not np.array_equal(other, extent.view()):
                changed.add(key)
    return changed


def verdicts(model: Path | bytes) -> list[str]:
    return [finding.verdict for finding in check(model).findings]


def real_rows() -> Iterator[np.ndarray]:
    """Runs of 32 rows of 256 weights: as they are, and as small as in larger models."""
    for name in SAFETENSORS:
        with open_model(hub_model(name, "model.safetensors")) as model:
            large = [t for t in model.values() if len(t.shape) == 2 and np.prod(t.shape) > 10**5]
            for tensor in large[:: len(large) // 4][:4]:
                rows = tensor.numpy().reshape(-1)[8192:16384].astype(np.float32)
                yield from (rows, rows / 32)


def quantized_rates(folder: Path) -> None:
    """Every type that ggml makes, in tensors that are alone in a file, and in files of one type."""
    runs = list(real_rows())
    np.concatenate(runs).tofile(rows := folder / "rows")
    script = Path(__file__).with_name("_ggml_quantize.py")
    tool("python3", "-P", script, rows, *(block.value for block in QUANTIZED), folder=folder)
    healthy: Counter[str] = Counter()
    reversed_: defaultdict[tuple[int, str, int], Counter[str]] = defaultdict(Counter)
    for block, size in product(QUANTIZED, (256, 1024, 8192)):
        data, run = Path(f"{rows}.{block.value}").read_bytes(), block.nbytes(runs[0].size)
        parts = (data[at : at + block.nbytes(size)] for at in range(0, len(data), run))
        tensors = {str(at): (block.value, (size,), part) for at, part in enumerate(parts)}
        files = [("together", tensors), *(("alone", {k: v}) for k, v in tensors.items())]
        for how, each in files:
            healthy.update(verdicts(gguf_bytes(each)))
            reversed_[block.block_size, how, size].update(verdicts(gguf_bytes(each, wrong=each)))
    for (block_size, how, size), counts in sorted(reversed_.items()):
        print(f"       reversed blocks of {block_size}, {how}, {size} values: {dict(counts)}")
    name = f"false alarms on small tensors ({healthy['unknown']} unknown)"
    report(name, healthy["damaged"], healthy.total(), at_most=0, unit="tensors")
    every = sum(reversed_.values(), Counter())
    missed = every.total() - every["damaged"]
    report("small reversed tensors missed", missed, every.total(), at_most=0.01, unit="tensors")


def rates(folder: Path) -> None:
    paths = [smollm(folder, kind) for kind in ("F16", "BF16", "Q8_0", "Q4_K_M")]
    paths += [hub_model(name, "model.safetensors") for name in SAFETENSORS]
    healthy, missed, tried = Counter(), 0, 0
    for path in paths:
        healthy.update(verdicts(path))
        changed = reversed_copy(path, folder / "reversed")
        missed += len(changed - {each.name for each in check(folder / "reversed").damaged})
        tried += len(changed)
    name = f"false alarms in {len(paths)} files ({healthy['unknown']} unknown)"
    report(name, healthy["damaged"], healthy.total(), at_most=0, unit="tensors")
    report("reversed tensors of 256 or more missed", missed, tried, at_most=0.01, unit="tensors")
    quantized_rates(folder)


PARTS = {"convert": convert, "large": large, "read": read, "rates": rates}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(os.environ.get("ENDIAN_BENCHMARK_MODELS", scratch)).absolute())
