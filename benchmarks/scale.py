"""Every model command at ten times the usual size: 3 GB of external data, and 100,000 tensors."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import report, write_weights

COMMANDS = [
    "inspect {model}",
    "check {model}",
    "diff {model} {model}",
    "repair {model} -o {out}.onnx",
    "convert {model} {out}.onnx",
    "convert {model} {out}.ort",
    "bf16 audit {model}",
    "bf16 lower {model} -o {out}.onnx",
    "verify {model}",
]
# What grows, the usual size as tensors and bytes each, and whether the data is external.
CASES = [("300 MB to 3 GB", 10, 30 << 20, True), ("10,000 to 100,000 tensors", 10_000, 256, False)]

# A child's peak memory starts from its parent's, so the parent here must be small.
MEASURE = """
import os, subprocess, sys
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(command: str, model: Path) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        words = [word.format(model=model, out=Path(folder, "out")) for word in shlex.split(command)]
        start = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", MEASURE, sys.executable, "-m", "endian", *words]
        )
        return time.perf_counter() - start, int(peak) / 1024


def main() -> None:
    for what, count, size, external in CASES:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                write_weights(Path(folder, f"{n}.onnx"), n, size, external=external)
                for n in (count, 10 * count)
            )
            os.sync()  # So that writing the models is not charged to the first command.
            measure("verify {model}", small)  # Builds the image, if need be.
            for command in COMMANDS:
                if external and command.endswith(".ort"):
                    continue  # The format ends at 2 GiB.
                name = " ".join(
                    w.format(out="") for w in command.split() if w not in ("{model}", "-o")
                )
                figures = zip(measure(command, large), measure(command, small), strict=True)
                for unit, pair in zip(("s", "MB"), figures, strict=True):
                    report(f"{name}, {what}", *pair, at_most=12, unit=unit)


if __name__ == "__main__":
    main()
