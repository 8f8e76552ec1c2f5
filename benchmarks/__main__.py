"""Run every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
NAMES = sorted({path.stem for path in FOLDER.glob("[a-z]*")} - {"harness"})
ALSO_ON_S390X = {"codec", "reader"}


def run(command: list[str]) -> tuple[bool, bool]:
    """Whether the benchmark missed a target, and whether it ended with an error."""
    missed = False
    with subprocess.Popen(command, cwd=FOLDER.parent, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            missed |= line.startswith("MISSED")
    return missed, process.returncode != 0


def main() -> int:
    names = sys.argv[1:] or NAMES
    if unknown := sorted(set(names).difference(NAMES)):
        sys.exit(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(NAMES)}")
    pythons = {
        "here": [sys.executable],
        "on s390x": [sys.executable, "-m", "endian", "run", "python3"],
    }
    results = {}
    for name in names:
        for where, python in pythons.items():
            if where == "here" or name in ALSO_ON_S390X:
                print(f"== {name}, {where}", flush=True)
                results[f"{name} {where}"] = run([*python, "-m", f"benchmarks.{name}"])
    missed = [name for name, (has_missed, _) in results.items() if has_missed]
    failed = [name for name, (_, has_failed) in results.items() if has_failed]
    print(f"Missed a target: {', '.join(missed) or 'none'}")
    print(f"Ended with an error: {', '.join(failed) or 'none'}")
    return 1 if missed or failed else 0


sys.exit(main())
