"""What a warm run costs: with a failure, in a large checkout, and under `--watch`.

`python -m benchmarks.engine [--peer PATH]`, where PATH is the `endian` command of another release.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from benchmarks.harness import best_times, report
from tests.qemu.engine.watching import Watching

ENDIAN = (sys.executable, "-m", "endian")
SUITE = """
import os, struct
import pytest

@pytest.mark.parametrize("n", range(20))
def test_order(n):
    assert struct.pack("<I", n) == n.to_bytes(4, "little")

def test_header():
    assert struct.unpack(os.environ.get("ORDER", "<") + "I", b"\\1\\0\\0\\0")[0] == 1
"""


def project(folder: Path, suite: str = SUITE) -> Path:
    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\ntestpaths = test_it.py\n")
    (folder / "test_it.py").write_text(suite)
    return folder


def run(folder: Path, *command: object, words: str = " passed", **variables: str) -> None:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", **variables}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True)
    if words.encode() not in done.stdout:
        sys.exit(f"{command} did not print {words!r}:\n{done.stdout.decode()}")


def timed(*jobs: partial[None]) -> list[float]:
    for job in jobs:  # This fills the caches.
        job()
    return best_times(*jobs, rounds=10)


def warm_runs(work: Path, peer: str | None) -> None:
    small, large = project(work / "small"), project(work / "large")
    for number in range(100_000):
        folder = large / "data" / str(number // 500)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.bin").write_bytes(bytes(20_000))
    test = ("test", "--python", work / "venv")
    jobs = [
        partial(run, small, *ENDIAN, *test),
        partial(run, small, *ENDIAN, *test, words="first differs at", ORDER="="),
        partial(run, large, *ENDIAN, *test),
    ]
    if peer:
        jobs.append(partial(run, small, peer, *test, ENDIAN_CACHE_DIR=str(work / "peer's cache")))
    green, red, in_large, *others = timed(*jobs)
    report("one failure with its verdict and line, against none", red, green, at_most=1.8)
    report("added by 100,000 files and 2 GB, against the limit", in_large - green, 2, at_most=1)
    for theirs in others:
        report("a green run, against the peer", green, theirs, at_most=1)


def watching(work: Path) -> None:
    """The test imports NumPy, and each save comes two seconds after the last result."""
    folder, ours = project(work / "watched", "import numpy\ndef test_it(): pass\n"), []
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    watch = Watching(folder, "--endian=big", python=work / "venv", env=variables)
    with redirect_stdout(None), watch:
        watch.wait_for_text(" passed in ")
        for number in range(5):
            time.sleep(2)
            watch.next_run()
            start = time.perf_counter()
            with (folder / "test_it.py").open("a") as file:
                print(f"edit = {number}", file=file)
            watch.wait_for_text(" passed in ")
            ours.append(time.perf_counter() - start)
    (native,) = timed(partial(run, folder, work / "venv/bin/pytest"))
    report("--watch, the second run, against native pytest", ours[0], native, at_most=1.5)
    report("--watch, the best run, against native pytest", min(ours), native, at_most=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PATH")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name).resolve()
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        subprocess.run([work / "venv/bin/pip", "install", "-q", "pytest", "numpy"], check=True)
        warm_runs(work, args.peer)
        watching(work)


if __name__ == "__main__":
    main()
