"""Does Debian's llama.cpp say the same on s390x, from our conversions, as on this machine's CPU?

Models are kept in the folder that ENDIAN_BENCHMARK_MODELS names, if it is set.
"""

import filecmp
import os
import re
import tempfile
from pathlib import Path

import gguf

from benchmarks._llama import Kind, smollm, tool, write_smollm
from benchmarks.harness import command_cost, report

KINDS = ["F16", "BF16", "Q8_0", "Q4_K_M"]
LICENCE = Path(__file__).resolve().parent.parent / "LICENSE"
PROMPT, TOKENS = "The capital of France is", 8


def greedy_text(path: Path, *, big: bool) -> str:
    options = ["--temp", 0, "-n", TOKENS, "-t", 1, "-c", 256, "-no-cnv", "--no-warmup"]
    text = tool("llama-completion", "-m", path, "-p", PROMPT, *options, folder=path.parent, big=big)
    print(f"       {path.name}, {'on s390x' if big else 'here'}: {text.strip()!r}", flush=True)
    return text


def perplexity(path: Path, *, big: bool) -> float:
    (text := path.with_name("text.txt")).write_text(" ".join(LICENCE.read_text().split()[200:500]))
    options = ["-f", text, "-c", 128, "-b", 128, "--chunks", 1, "-t", 1, "--no-warmup"]
    said = tool("llama-perplexity", "-m", path, *options, folder=path.parent, big=big)
    return float(re.findall(r"\[1\]([\d.]+)", said)[0])


def agrees(path: Path, original: Path, expected: str) -> bool:
    """The CPUs round differently, which can decide between two words that are nearly as likely."""
    if greedy_text(path, big=True) == expected:
        return True
    ours, theirs = perplexity(path, big=True), perplexity(original, big=False)
    print(f"       its perplexity is {ours}, against {theirs} here", flush=True)
    return abs(ours / theirs - 1) <= 0.01


def main(folder: Path) -> None:
    expected = {kind: greedy_text(smollm(folder, kind), big=False) for kind in KINDS}
    wrong = 0
    for kind in KINDS:
        big = folder / f"{kind}.big.gguf"
        command_cost("convert", smollm(folder, kind), big, "--byteorder", "big")
        command_cost("convert", big, folder / "back.gguf", "--byteorder", "little")
        assert filecmp.cmp(folder / "back.gguf", smollm(folder, kind), shallow=False)
        wrong += not agrees(big, smollm(folder, kind), expected[kind])
    report("converted models that disagree", wrong, len(KINDS), at_most=0, unit="files")

    mixed = write_smollm(folder / "mixed.gguf", Kind.Q8_0, gguf.GGUFEndian.BIG)
    assert greedy_text(mixed, big=True) != expected["Q8_0"], "gguf's writer is fixed"
    command_cost("check", mixed, exit_code=1)
    command_cost("repair", mixed, "-o", folder / "repaired.gguf")
    wrong = not agrees(folder / "repaired.gguf", smollm(folder, "Q8_0"), expected["Q8_0"])
    report("repaired mixed models that disagree", wrong, 1, at_most=0, unit="files")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(os.environ.get("ENDIAN_BENCHMARK_MODELS", scratch)).absolute())
