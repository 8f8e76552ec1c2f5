"""The time from an edit to a result on s390x, and what `--endian-select=bytes` loses.

`python -m benchmarks.iteration [--keep FOLDER] [watch] [lost]`
"""

import argparse
import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from benchmarks._faulty_releases import RELEASES, set_up_once
from benchmarks.harness import best_times, report
from benchmarks.survey.projects import PROJECTS
from benchmarks.traces import check
from tests.qemu.engine.watching import Watching

ENDIAN_TEST = [sys.executable, "-m", "endian", "test", "--python", "../venv"]
PYTEST = ["../venv/bin/pytest"]
KNOWN = ["--endian-baseline=../known.txt", "--endian-baseline-update"]


class Edit(NamedTuple):
    project: str
    module: str
    tests: str
    one: str


EDITS = [
    Edit("h11", "h11/_events.py", "h11/tests/test_events.py", "test_intenum_status_code"),
    Edit("markupsafe", "src/markupsafe/__init__.py", "tests/test_markupsafe.py", "test_adding"),
    # Its build reads its only module, so a change there rightly costs a build.
    Edit("soundfile", *["tests/test_argspec.py"] * 2, "test_read_defaults"),
]
_edits = itertools.count()


def checkout(name: str, work: Path) -> Path:
    project = next(each for each in PROJECTS if each.name == name)
    return set_up_once(project, work / name) / "checkout"


def save(path: Path) -> None:
    with path.open("a") as file:
        file.write(f"_edit = {time.time_ns()}{next(_edits)}\n")


def run(root: Path, *command: str, **variables: str) -> str:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": "src:.", **variables}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    if not re.search(r"\d+ (passed|xfailed)", done.stdout):
        sys.exit(f"no test passed in {root}:\n{done.stdout}{done.stderr}")
    return done.stdout


def after_edit(root: Path, edit: Edit, *command: str) -> None:
    save(root / edit.module)
    run(root, *command)


def watching(root: Path, edit: Edit) -> None:
    test, ours = f"{edit.tests}::{edit.one}", []
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "", "PYTHONPATH": "src:."}
    watch = Watching(root, "--endian=big", test, python="../venv", env=env)
    with redirect_stdout(None), watch:
        watch.next_run()
        for _ in range(7):
            watch.settle()
            start = time.perf_counter()
            save(root / edit.module)
            watch.wait_for_text(" passed in ")
            ours.append(time.perf_counter() - start)
            output = watch.next_run()
            if "s390x, big-endian" not in output or not re.search(r"= \d+ passed in", output):
                sys.exit(output)
    native = best_times(lambda: after_edit(root, edit, *PYTEST, test), rounds=7)
    report(f"{edit.project}: from a save, against native pytest", min(ours), *native, at_most=1.5)


def lost(work: Path) -> None:
    """By what is selected, since a test with random input may fail in only one of two runs."""
    for release in RELEASES:
        root, arguments = release.prepared(work) / "checkout", shlex.split(release.arguments)
        known = root.parent / "known.txt"
        known.unlink(missing_ok=True)
        # What failed last time would be selected for that alone.
        command = [*ENDIAN_TEST, "--cache-clear", *KNOWN, *arguments]
        run(root, *command, PYTHONPATH="")
        failed = {line.rpartition(" => ")[0] for line in known.read_text().splitlines()} - {""}
        output = run(root, *command, "--endian-select=bytes", "-vv", PYTHONPATH="")
        kept = failed.intersection(re.findall(r"selected for .*?: (.*)", output))
        check(kept == failed, f"{release.name}: {len(kept)} of {len(failed)} failures selected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["watch", "lost"])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for checkouts and venvs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.keep or Path(temporary)).resolve()
        for edit in EDITS if "watch" in args.parts else ():
            watching(checkout(edit.project, work), edit)
        if "lost" in args.parts:
            lost(work)


if __name__ == "__main__":
    main()
