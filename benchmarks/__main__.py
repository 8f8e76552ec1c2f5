"""Run every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
NAMES = sorted({path.stem for path in FOLDER.glob("[a-z]*")} - {"harness"})
ALSO_ON_S390X = {"codec", "reader"}


def run(command: list[str]) -> bool:
    """Whether the benchmark ran to its end, and met every target."""
    met = True
    with subprocess.Popen(command, cwd=FOLDER.parent, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            met &= not line.startswith("MISSED")
    return met and process.returncode == 0


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := sorted(set(names).difference(NAMES)):
        sys.exit(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(NAMES)}")
    pythons = {
        "here": [sys.executable],
        "on s390x": [sys.executable, "-m", "endian", "run", "python3"],
    }
    failed = []
    for name in names:
        for where, python in pythons.items():
            if where == "here" or name in ALSO_ON_S390X:
                print(f"== {name}, {where}", flush=True)
                if not run([*python, "-m", f"benchmarks.{name}"]):
                    failed.append(f"{name} {where}")
    print(f"Missed a target, or failed: {', '.join(failed)}" if failed else "Every target is met.")
    return 1 if failed else 0


sys.exit(main())
