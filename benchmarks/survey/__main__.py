"""`python -m benchmarks.survey [NAME...]` prints the table of docs/survey.md."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.survey import host
from benchmarks.survey.plugin import survey_plugin
from benchmarks.survey.projects import PROJECTS, Project

MOST_TESTS = 200
S390X = "0016"  # ELF's number for it.
LIMIT_SECONDS = 1800


class Row(NamedTuple):
    text: str
    runs: bool
    failures: list[str]


def pytest(project: Project, folder: Path, choice: object, side: str) -> dict[str, Any]:
    """Run the chosen tests, natively or with `endian test`. The output goes to `side`.log.

    Its `time` is that of the CPU, which other work on the machine changes little.
    """
    (folder / "choice.json").write_text(json.dumps(choice))
    result, python = folder / f"{side}.json", folder / "venv/bin/python"
    result.unlink(missing_ok=True)
    variables = {
        "PYTHONPATH": Path(survey_plugin.__file__).parent,
        "PATH": f"{python.parent}:{os.environ['PATH']}",
        "SURVEY_CHOICE": folder / "choice.json",
        "SURVEY_RESULT": result,
    }
    command = [python.with_name("pytest")]
    if side != "native":
        command = [sys.executable, "-m", "endian", "test", "--python", python]
        command += ["--endian-diagnose=verdicts" if side == "verdicts" else "--endian=big"]
    command += [
        "-p",
        "survey_plugin",
        "--continue-on-collection-errors",
        "--maxfail=0",
        "--tb=short",
    ]
    with (folder / f"{side}.log").open("wb") as log:
        process = subprocess.Popen(
            ["timeout", str(LIMIT_SECONDS), *command, *shlex.split(project.arguments)],
            cwd=folder / "checkout",
            env={**os.environ, **project.variables, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        usage = os.wait4(process.pid, 0)[2]
        process.wait()
    found = json.loads(result.read_bytes()) if result.exists() else {"outcomes": {}, "modules": {}}
    return found | {"time": usage.ru_utime + usage.ru_stime}


def natively(project: Project, folder: Path) -> dict[str, Any]:
    """Set the project up and choose its tests, unless an earlier survey left that in `folder`."""
    record = folder / "chosen.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        version, extensions = host.set_up(project, folder)
        native = pytest(project, folder, MOST_TESTS * 5 // 4, "native")
        passed = [name for name, outcome in native["outcomes"].items() if outcome == "passed"]
        if not passed:
            raise RuntimeError(f"no test passes natively; see {folder}/native.log")
        tests = survey_plugin.spread(passed, MOST_TESTS, passed)
        modules = sorted(extensions & native["modules"].keys())
        record.write_text(json.dumps({"version": version, "tests": tests, "modules": modules}))
    return dict(json.loads(record.read_bytes()))


def real_faults(project: Project, folder: Path, failed: list[str]) -> int:
    """Count the failures with the verdict `s390x only`. Finding those is endian's job."""
    if not failed:
        return 0
    pytest(project, folder, failed, "verdicts")
    log = folder / "verdicts.log"
    section = re.search(r"(?m)^s390x only.*\n((?: .*\n)*)", log.read_text(errors="replace"))
    return len(re.findall(r"(?m)^ {2,4}\S+::", section[1])) if section else 0


def survey(project: Project, folder: Path) -> Row:
    try:
        chosen = natively(project, folder)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        return Row(f"| {project.name} | | | not set up | |", False, [str(error)])
    tests, modules = chosen["tests"], chosen["modules"]
    first = pytest(project, folder, tests, "first")
    outcomes = first["outcomes"] if first.get("order") == "big" else {}
    failures = [f"{outcomes.get(t, 'not run')}: {t}" for t in tests if outcomes.get(t) != "passed"]
    passed = len(tests) - len(failures)
    untested = [name for name in modules if first["modules"].get(name) != S390X]
    failures[:0] = (f"not tested as s390x code: {name}" for name in untested)
    faults = real_faults(project, folder, [t for t in tests if outcomes.get(t) == "failed"])
    runs = not untested and passed >= 0.9 * (len(tests) - faults)
    cells = [f"{project.name} {chosen['version']}", len(modules) or "", f"{passed} of {len(tests)}"]
    cells += ["yes" if runs else "no", f"{first['time']:.0f} s"]
    return Row(f"| {' | '.join(map(str, cells))} |", runs, failures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="any on the index; by default, the survey's list")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for checkouts, venvs and logs")
    parser.add_argument("--jobs", type=int, default=2, help="projects at a time")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="default: an empty cache")
    args = parser.parse_args()
    known = {project.name: project for project in PROJECTS}
    projects = [known.get(name, Project(name)) for name in args.names or known]
    print("| Project | Compiled modules | Passed | Runs | First run |\n|---|---|---|---|---|")
    running = 0
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(args.jobs) as pool:
        work = (args.keep or Path(temporary)).resolve()
        # In the user's cache, an earlier survey's builds would shorten the first runs.
        os.environ["ENDIAN_CACHE_DIR"] = str(args.cache or work / "cache")
        for row in pool.map(lambda p: survey(p, work / p.name), projects):
            print(row.text, flush=True)
            print(*(f"    {line}\n" for line in row.failures[:8]), sep="", end="", file=sys.stderr)
            running += row.runs
    met = running == len(projects)
    print(f"{'met   ' if met else 'MISSED'} {running} of {len(projects)} projects run")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
