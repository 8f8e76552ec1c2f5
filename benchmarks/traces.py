"""Traces on other projects: are known faults named, are the rest quiet, and what does it cost?

`python -m benchmarks.traces [--keep FOLDER] [NAME...]`. Times are the CPU's, with children.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks._faulty_releases import RELEASES, Release, set_up_once
from benchmarks.harness import report
from benchmarks.survey.plugin import survey_plugin
from benchmarks.survey.projects import PROJECTS, Project

HEALTHY = "h11 idna pyjwt markupsafe click attrs jinja2 wrapt python-dateutil requests"
MOST_TESTS = 50


def endian_test(folder: Path, arguments: str, choice: object = MOST_TESTS) -> tuple[str, float]:
    """The run's summary, and its seconds. `choice` is a number of tests, or their names."""
    (folder / "choice.json").write_text(json.dumps(choice))
    variables = {
        "PYTHONPATH": str(Path(survey_plugin.__file__).parent),
        "SURVEY_CHOICE": str(folder / "choice.json"),
        "SURVEY_RESULT": str(folder / "result.json"),
    }
    command = [sys.executable, "-m", "endian", "test", "--python", str(folder / "venv")]
    command += ["-p", "survey_plugin", "--tb=no", *shlex.split(arguments)]
    before = os.times()
    with (folder / "traces.log").open("w") as log:
        env = os.environ | variables
        subprocess.run(command, cwd=folder / "checkout", env=env, stdout=log, stderr=log)
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return (folder / "traces.log").read_text().partition("= byte order =")[2], seconds


def is_named(name: str, lines: list[str], summary: str) -> bool:
    """Whether each of the faulty `lines` is given by a trace, or among the first three suspects.

    This also prints any other line that is stated without "probably".
    """
    suspects = r"(suspects.*\n( +)\S.*\n(?:\2\S.*\n){0,2})(?:\2\S.*\n)*"
    traced, shown = re.sub(suspects, "\n", summary), re.sub(suspects, r"\1", summary)
    missing = [line for line in lines if not re.search(rf"{line}\b", shown)]
    words = "named" if all(re.search(rf"{line}\b", traced) for line in lines) else "a suspect"
    print(f"       {name}: {'not named: ' + ', '.join(missing) if missing else words}", flush=True)
    for place in set(re.findall(r"(?m)^ +first differs at (.+?:\d+), ", summary)):
        if not any(re.search(rf"{line}$", place) for line in lines):
            check(False, f"{name}: {place} is stated, and is not a known faulty line")
    return not missing


def summary_of(release: Release, work: Path) -> str:
    arguments = release.arguments + " --endian-trace" * release.symmetric
    return endian_test(release.prepared(work), arguments)[0]


def is_quiet(release: Release, work: Path) -> bool:
    """Its fixed release passes, and `--endian-trace` lists nothing."""
    folder = release.prepared(work, fixed=True)
    summary, _ = endian_test(folder, f"{release.arguments} --endian-trace")
    return bool(re.search(r"^s390x: +\d+ passed", summary, re.M)) and ": no place" in summary


def check(met: bool, words: str) -> None:
    print(f"{'met   ' if met else 'MISSED'} {words}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="projects; by default, all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for checkouts, venvs and logs")
    args = parser.parse_args()
    names = args.names or [*(each.name for each in RELEASES), *HEALTHY.split()]
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.keep or Path(temporary)).resolve()
        if releases := [each for each in RELEASES if each.name in names]:
            named = sum(is_named(r.name, r.lines, summary_of(r, work)) for r in releases)
            check(named >= 0.8 * len(releases), f"{named} of {len(releases)} faulty releases named")
        for release in releases:
            if release.fixed:
                check(is_quiet(release, work), f"{release.name} {release.fixed} is quiet")
        for project in PROJECTS:
            if project.name in names and project.name in HEALTHY.split():
                healthy(project, set_up_once(project, work / project.name))


def healthy(project: Project, folder: Path) -> None:
    """The first run also fills the caches."""
    arguments = f"--continue-on-collection-errors {project.arguments}"
    endian_test(folder, f"--endian=native {arguments}")
    outcomes = json.loads((folder / "result.json").read_bytes())["outcomes"]
    tests = [name for name, outcome in outcomes.items() if outcome == "passed"]
    summary, _ = endian_test(folder, f"--endian-trace {arguments}", tests)
    found = re.search(r"^traced .*", summary, re.MULTILINE)
    words = found[0] if found else "nothing was traced"
    check(": no place" in words, f"{project.name}: {words}")
    (folder / "summary.txt").write_text(summary)
    plain, traced = (
        endian_test(folder, f"{o} {arguments}", tests)[1] for o in ("", "--endian-trace")
    )
    report(f"{project.name}, traced against untraced", traced, plain, at_most=3)


if __name__ == "__main__":
    main()
