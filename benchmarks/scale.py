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
    "repair {model} -o {out}.onnx --no-load",
    "repair {damaged} -o {out}.onnx --no-load --suspect reversed:2",
    "convert {model} {out}.onnx",
    "convert {model} {out}.ort",
    "bf16 audit {model} --target onnx",
    "bf16 lower {model} -o {out}.onnx",
    "verify {model}",
    "serve {model} --http-port 0",
]
FINDINGS = {"check {damaged}", "diff {model} {damaged}"}
# These read weights piece by piece, so their memory must not grow with the data.
STREAMING = ("check", "diff", "repair")
# What grows, the usual size as tensors and bytes each, and whether the data is external.
CASES = [("300 MB to 3 GB", 10, 30 << 20, True), ("10,000 to 100,000 tensors", 10_000, 256, False)]


def measure(command: str, model: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = {"model": model, "damaged": damaged(model), "out": Path(folder, "out")}
        return command_cost(
            *(word.format(**paths) for word in command.split()), exit_code=int(command in FINDINGS)
        )


def damaged(model: Path) -> Path:
    return model.with_suffix(".damaged.onnx")


def main() -> None:
    for what, count, size, external in CASES:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                write_weights(Path(folder, f"{n}.onnx"), n, size, external=external)
                for n in (count, 10 * count)
            )
            for model in small, large:
                reversing = "-o", damaged(model), "--tensor", "*=reversed", "--no-load"
                command_cost("repair", model, *reversing, exit_code=1)
            os.sync()  # So that writing the models is not charged to the first command.
            measure("verify {model}", small)  # Builds the image, if need be.
            seconds = {}
            for command in COMMANDS:
                if external and command.endswith(".ort"):
                    continue  # The format ends at 2 GiB.
                name = re.sub(r" (\{model\}|-o|--.*)|\{out\}|[{}]", "", command)
                times, peaks = zip(measure(command, large), measure(command, small), strict=True)
                growth = 1.2 if external and command.startswith(STREAMING) else 12
                report(f"{name}, {what}", *times, at_most=12)
                report(f"{name}, {what}", *peaks, at_most=growth, unit="MB")
                seconds[name.removesuffix(" .onnx")] = times[0]
            for name in () if external else ("check", "repair"):
                times = seconds[f"{name} damaged"], seconds[name]
                report(
                    f"{name} of {10 * count:,} damaged tensors, against healthy", *times, at_most=3
                )


if __name__ == "__main__":
    main()
