"""`endian check`: how much damage it finds, its false alarms, and its time and memory.

Pass `rates` or `cost` to run only that part.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import ml_dtypes
import numpy as np

from benchmarks.harness import KOKORO, MINILM, command_cost, fresh_times, hub_model, report
from benchmarks.reader import peer as load_with_onnx
from endian import EndianError
from endian.models import check
from endian.serialization import from_array, open_model
from tests.support import corpus

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SAFETENSORS = ["timm/resnet18.a1_in1k", "openai/whisper-tiny"]
SIZES = {"1": 1, "2-7": 2, "8-31": 8, "32-255": 32, "256+": 256}
COPIES = [np.float16, ml_dtypes.bfloat16]


def verdict(array: np.ndarray) -> str:
    """Of the array alone: a graph could only help."""
    return check(from_array(array).SerializeToString()).findings[0].verdict


def arrays_of(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    for path in paths:
        with open_model(path) as model:
            yield from (tensor.numpy() for tensor in model.values())


def safetensors_of(repository: str) -> Iterator[np.ndarray]:
    arrays = arrays_of([hub_model(repository, "model.safetensors")])
    return (array for array in arrays if array.dtype == np.float32)


def readable_corpus() -> list[Path]:
    """The corpus also holds licences, sequences, and files that are broken on purpose."""
    found = []
    for path in sorted(path for path in corpus().rglob("*") if path.is_file()):
        try:
            for _ in arrays_of([path]):
                pass
        except EndianError:
            continue
        found.append(path)
    return found


def with_copies(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for array in arrays:
        if array.size and array.dtype.itemsize > 1 and array.dtype.kind not in "Oc":
            yield array
        if array.size and array.dtype == np.float32:
            with np.errstate(all="ignore"):
                copies = [array.astype(dtype) for dtype in COPIES]
            yield from copies


def rates(title: str, arrays: Iterable[np.ndarray]) -> None:
    """Judge each array as it is and reversed, and print the share found by type and size."""
    tried, found, healthy = Counter(), Counter(), Counter()
    for array in with_copies(arrays):
        healthy[verdict(array)] += 1
        bits = array.view(f"u{array.itemsize}")
        if not np.array_equal(swapped := bits.byteswap(), bits):
            size = [name for name, least in SIZES.items() if array.size >= least][-1]
            kind = "integers" if array.dtype.kind in "iu" else array.dtype.name
            tried[kind, size] += 1
            found[kind, size] += verdict(swapped.view(array.dtype)) == "damaged"
    print(f"\n{title}\n| Elements | {' | '.join(SIZES)} |\n|---{'|---' * len(SIZES)}|")
    for kind in sorted({kind for kind, _ in tried}):
        cells = [(found[kind, size], tried[kind, size]) for size in SIZES]
        print(f"| {kind} |", *(f"{a / b:.1%} of {b:,} |" if b else "- |" for a, b in cells))
    large = [key for key in tried if key[0] != "integers" and SIZES[key[1]] >= 32]
    total = sum(tried[key] for key in large)
    missed = total - sum(found[key] for key in large)
    report(f"{title}: floats of 32 or more missed", missed, total, at_most=0.01, unit="tensors")
    alarms, judged = healthy["damaged"], healthy.total()
    report(f"{title}: false alarms", alarms, judged, at_most=0, unit="tensors")
    print(f"       healthy but unknown: {healthy['unknown']:,} of {judged:,}")


def detection() -> None:
    models = [hub_model(MINILM), hub_model(MINILM, "onnx/model_quantized.onnx"), hub_model(KOKORO)]
    files = [*readable_corpus(), *models]
    verdicts = Counter(finding.verdict for path in files for finding in check(path).findings)
    name = f"false alarms in {len(files)} whole files ({verdicts['unknown']} unknown)"
    report(name, verdicts["damaged"], verdicts.total(), at_most=0, unit="tensors")
    rates("corpus, MiniLM and Kokoro", arrays_of(files))
    others = [arrays_of([hub_model(*PIPER)]), *map(safetensors_of, SAFETENSORS)]
    rates("Piper, ResNet-18 and Whisper", (array for arrays in others for array in arrays))


def cost() -> None:
    kokoro = hub_model(KOKORO)
    ours, peer = fresh_times((check, kokoro), (load_with_onnx, kokoro))
    report("check on Kokoro, against onnx.load and to_array", ours, peer, at_most=1)
    peaks = [command_cost("check", path)[1] for path in (kokoro, hub_model(MINILM))]
    name = "check's memory on Kokoro (326 MB), against MiniLM (90 MB)"
    report(name, *peaks, at_most=1.2, unit="MB")


PARTS = {"rates": detection, "cost": cost}


def main(parts: Iterable[str] = PARTS) -> None:
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
