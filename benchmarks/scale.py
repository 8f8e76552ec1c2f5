"""Every model command at ten times the usual size: 3 GB of external data, and 100,000 tensors."""

import os
import re
import tempfile
from pathlib import Path

from benchmarks.harness import command_cost, report, write_weights

COMMANDS = [
    "inspect {model}",
    "check {model}",
    "check {damaged}",
    "diff {model} {model}",
    "diff {model} {damaged}",
    "repair {model} -o {out}.onnx",
    "repair {damaged} -o {out}.onnx",
    "convert {model} {out}.onnx",
    "convert {model} {out}.ort",
    "bf16 audit {model}",
    "bf16 lower {model} -o {out}.onnx",
    "verify {model}",
    "serve {model} --http-port 0",
]
# What grows, the usual size as tensors and bytes each, and whether the data is external.
CASES = [("300 MB to 3 GB", 10, 30 << 20, True), ("10,000 to 100,000 tensors", 10_000, 256, False)]


def measure(command: str, model: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = {"model": model, "damaged": damaged(model), "out": Path(folder, "out")}
        return command_cost(*(word.format(**paths) for word in command.split()))


def damaged(model: Path) -> Path:
    """A copy with every tensor reversed."""
    path = model.with_suffix(".damaged.onnx")
    if not path.exists():
        command_cost("repair", model, "-o", path, "--tensor", "*=reversed")
    return path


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
                name = re.sub(r" (\{model\}|-o|--.*)|\{out\}|[{}]", "", command)
                figures = zip(measure(command, large), measure(command, small), strict=True)
                for unit, pair in zip(("s", "MB"), figures, strict=True):
                    report(f"{name}, {what}", *pair, at_most=12, unit=unit)


if __name__ == "__main__":
    main()
