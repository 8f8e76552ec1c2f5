"""`endian doctor --libraries`: which libraries have byte-order faults on a big-endian machine."""

import json
import subprocess
import sys
from pathlib import Path

from endian import progress
from endian.cli import _images
from endian.cli._report import count_text, print_json, print_line, print_table
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING, HostError
from endian.models.library_faults.probing import ProbeResult
from endian.settings import Settings

# -P, so that a file in the user's folder cannot stand in for a library.
_ARGUMENTS = ["-P", "-m", "endian.models.library_faults"]


def report(settings: Settings, as_json: bool) -> int:
    where, process = _run(settings)
    results = _results(process)
    if as_json:
        print_json({"where": where, "probes": [result.as_json() for result in results]})
    else:
        _print(where, results)
    return EXIT_FINDING if any(result.is_finding for result in results) else EXIT_CLEAN


def _run(settings: Settings) -> tuple[str, "subprocess.CompletedProcess[bytes]"]:
    """Probe the libraries that `endian run` would use, or this host's if it is big-endian."""
    if sys.byteorder == "big":
        return "this host", subprocess.run([sys.executable, *_ARGUMENTS], capture_output=True)
    from endian.checkout import find_root
    from endian.qemu.container import Container, Launch
    from endian.qemu.guest import default_image

    argv = ["python3", *_ARGUMENTS]
    if root := find_root(Path.cwd()):
        environment = _images.project_environment(settings, root)
        image, launch = environment.image, environment.launch(argv)
        where = f"this project's environment on s390x ({image.suite})"
    else:
        image, launch = default_image(settings), Launch(argv, env={"PYTHONPATH": None})
        where = f"the default s390x image ({image.suite})"
    with progress.step(f"probing the libraries of {where}"):
        return where, Container(image, settings).capture(launch)


def _results(process: "subprocess.CompletedProcess[bytes]") -> list[ProbeResult]:
    if process.returncode:
        said = process.stderr.decode(errors="replace").strip().splitlines()[-5:]
        raise HostError("\n".join([f"the probes ended with code {process.returncode}", *said]))
    answer = json.loads(process.stdout.splitlines()[-1])
    if answer["byteorder"] != "big":
        raise HostError("the probes ran on a little-endian Python, which proves nothing")
    return [ProbeResult(**each) for each in answer["probes"]]


def _print(where: str, results: list[ProbeResult]) -> None:
    if tried := [result for result in results if result.status != "not installed"]:
        rows = ((r.probe, r.version or "", r.status, r.seen) for r in tried)
        print_table(("probe", "version", "status", "seen"), rows)
        print()
    findings = [result for result in results if result.is_finding]
    for result in findings:
        print_line(f"{result.library}: {result.fault}")
        print_line(f"  workaround: {result.way_round}")
    if absent := dict.fromkeys(r.library for r in results if r.status == "not installed"):
        print_line(f"not installed: {', '.join(absent)}")
    summary = f"{count_text(len(findings), 'fault')} in {where}"
    not_run = sum(result.status == "not run" for result in results)
    print_line(summary + (f"; {count_text(not_run, 'probe')} could not run" if not_run else ""))
