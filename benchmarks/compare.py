"""`endian compare` on real models: MiniLM must pass, and TorchScript from x86-64 must fail."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import MINILM, hub_model

# Each word is in MiniLM's vocabulary, so the script needs no tokenizer.
EMBED = """
import json, numpy as np, onnxruntime

vocabulary = json.load(open("tokenizer.json"))["model"]["vocab"]
session = onnxruntime.InferenceSession("model.onnx")
vectors = []
for sentence in "the cat sat on the mat", "a kitten rests on a rug", "the bank raised its rates":
    ids = np.array([[vocabulary[word] for word in f"[CLS] {sentence} [SEP]".split()]])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    vectors.append(vector / np.linalg.norm(vector))
vectors = np.array(vectors)
print(vectors @ vectors.T)
np.save("vectors.npy", vectors)
json.dump(vectors.tolist(), open("vectors.json", "w"))
"""
TRACE = """
import torch
torch.manual_seed(0)
torch.jit.trace(torch.nn.Linear(4, 2), torch.ones(4)).save("model.pt")
"""
LOAD = "import torch; print(torch.jit.load('model.pt')(torch.ones(4)).tolist())"
ENDIAN = [sys.executable, "-m", "endian"]


def check(name: str, folder: str, verdict: str, script: str, *options: str) -> None:
    """The verdict must come from the results, so the script must succeed in every run."""
    command = [*ENDIAN, "compare", "--json", "--bare", *options, "--", "python3", "-c", script]
    start = time.perf_counter()
    report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)
    met = report["verdict"] == verdict and not any(report["exit_codes"].values())
    error = max((each["largest_error"] for each in report["outputs"]), default=0)
    print(
        f"{'met   ' if met else 'MISSED'} {name}: {report['verdict']} ({report['reason']}), "
        f"target {verdict}; largest error {error:.2g}, {time.perf_counter() - start:.0f} s",
        flush=True,
    )
    for each in report["outputs"]:
        for line in each["differences"]:
            print(f"       {each['name']}: {line}")


def minilm() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in "onnx/model.onnx", "tokenizer.json":
            shutil.copy(hub_model(MINILM, name), Path(folder, Path(name).name))
        check("MiniLM embeds three sentences", folder, "SAME", EMBED)


def torchscript() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch = "--package", "python3-torch"
        trace = [*ENDIAN, "run", "--twin", "--bare", *torch, "--", "python3", "-c", TRACE]
        subprocess.run(trace, cwd=folder, check=True)
        check("a TorchScript file from this host is loaded", folder, "DIFFERENT", LOAD, *torch)


def main() -> None:
    minilm()
    torchscript()


if __name__ == "__main__":
    main()
