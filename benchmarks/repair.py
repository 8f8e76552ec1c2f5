"""Real models that onnxruntime saved on s390x: does `repair`, with no options, make them whole?

Files are kept in the folder that ENDIAN_BENCHMARK_MODELS names, if it is set.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from benchmarks.damage import PIPER
from benchmarks.harness import MINILM, hub_model, report
from endian.models import diff, repair
from endian.models.installed_runtime import CPU, load_runtime

SAVE = """
import os, sys, onnxruntime
source, out, least = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.optimized_model_filepath = out
if least:
    prefix = "session.optimized_model_external_initializers"
    options.add_session_config_entry(f"{prefix}_file_name", f"{os.path.basename(out)}.bin")
    options.add_session_config_entry(f"{prefix}_min_size_in_bytes", least)
onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
"""
# Each suffix, and the size from which tensors are external.
FORMS = {"ort": "", "ext.onnx": "1024", "ext0.onnx": "0"}


def originals(folder: Path) -> list[Path]:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    names = {"f32": (MINILM,), "int8": (MINILM, "onnx/model_quantized.onnx"), "piper": PIPER}
    paths = [Path(shutil.copy(hub_model(*at), folder / f"{n}.onnx")) for n, at in names.items()]
    half = convert_float_to_float16(onnx.load(paths[0]), keep_io_types=True)
    onnx.save(half, folder / "f16.onnx")
    return [*paths, folder / "f16.onnx"]


def largest_error(original: Path, mended: Path) -> float:
    ids = np.array([[101, 25, 59, 102, 7, 31]])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    if original.stem == "piper":  # With its noise off.
        feeds = {"input": ids, "input_lengths": np.array([6]), "scales": np.float32([0, 1, 0])}
    runtime = load_runtime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = (
        runtime.InferenceSession(path, options, providers=[CPU]).run(None, feeds)[0]
        for path in (mended, original)
    )
    return float(abs(ours - theirs).max())


def main(folder: Path) -> None:
    cases, broken = list(product(originals(folder), FORMS)), 0
    for original, form in cases:
        saved, mended = folder / f"{original.stem}-0.{form}", folder / f"mended.{form}"
        if not saved.exists():
            python = [sys.executable, "-m", "endian", "run", "--bare", "--", "python3", "-c", SAVE]
            # Debian's build prints a thousand harmless lines about schemas.
            command = [*python, original, saved, FORMS[form]]
            done = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True)
            if done.returncode:
                sys.exit(f"{saved.name} was not saved:\n{done.stderr[-3000:]}")
        result = repair(saved, mended)
        differing = diff(original, mended, common=True).differing
        print(
            f"       {saved.name}: {len(result.steps):,} repaired, {len(differing)} differ; "
            f"largest error of the output {largest_error(original, mended):.2g}",
            flush=True,
        )
        broken += bool(differing) or not result.is_whole
    report("repaired models that are not whole", broken, len(cases), at_most=0, unit="files")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(os.environ.get("ENDIAN_BENCHMARK_MODELS", scratch)).absolute())
