"""Runs the tests of a Meson project."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases, _programs
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import Build, CompiledRunner
from endian.qemu.runners._programs import Command

# Meson gives each test a time limit for native speed, 30 seconds by default.
_USUAL_TIMEOUT, _SLOWDOWN = 30, 20


class MesonRunner(CompiledRunner):
    name = tool = "meson"

    def configure(self, build: Build) -> None:
        again = ["--reconfigure"] if (build.folder / "build.ninja").exists() else []
        folders = (str(build.folder), str(build.root))
        build.step("meson", "setup", *again, *self.settings.configure_args, *folders, observed=True)

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
        needed = _programs.targets_of(build, list(map(_list(build).get, tests))) if tests else []
        _programs.ninja(build, *(needed or ["all", "meson-test-prereq"]))

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        factor = self.timeout / _USUAL_TIMEOUT if self.timeout else _SLOWDOWN
        command = ["meson", "test", "-C", str(build.folder), "--no-rebuild", f"-t{factor:g}"]
        commands, log = _list(build), build.folder / "meson-logs/testlog.json"
        # Meson takes a name for a pattern, and what is before a colon for a project.
        names = [f":{_literal(name)}" for name in tests] if tests else self.arguments
        build.output, done = b"", 0
        log.unlink(missing_ok=True)
        for line in _and_one_more(build.lines(*command, *names)):
            build.output += line.encode()
            entries = log.read_bytes().split(b"\n")[done:-1] if log.exists() else []
            done += len(entries)
            for entry in map(json.loads, entries):
                # The log puts the names of the project and the suites before the test's own.
                matching = [name for name in commands if entry["name"].endswith(name)]
                name = max(matching, key=len, default=entry["name"])
                output = (entry.get("stdout") or "") + (entry.get("stderr") or "")
                listing = partial(_programs.catch_cases, build, commands.get(name))
                yield from _cases.of_program(name, _ended(entry), output, listing)

    def likely_options(self, build: Build) -> list[str]:
        values = {False: "true", "disabled": "enabled"}
        return [
            f"-D{option['name']}={values[option['value']]}"
            for option in _introspected(build, "buildoptions")
            if option["section"] == "user" and "test" in option["name"]
            if option["value"] in (False, "disabled")
        ]


def _introspected(build: Build, subject: str) -> Any:
    return json.loads((build.folder / f"meson-info/intro-{subject}.json").read_bytes())


def _list(build: Build) -> dict[str, Command]:
    tests = _introspected(build, "tests")
    return {t["name"]: Command(t["cmd"], Path(t["workdir"] or build.folder)) for t in tests}


def _literal(name: str) -> str:
    return "".join(f"[{c}]" if c in "*?[" else c for c in name)


def _and_one_more(lines: Iterator[str]) -> Iterator[str]:
    """The log's last entry may be written after Meson's last line."""
    yield from lines
    yield ""


def _ended(entry: dict[str, Any]) -> Ended:
    result, seconds, code = entry["result"], entry["duration"], entry["returncode"] or 0
    if result in ("OK", "EXPECTEDFAIL"):
        return Ended("passed", "", seconds)
    if result in ("SKIP", "IGNORED"):
        return Ended("skipped", "", seconds)
    if result == "TIMEOUT":
        return Ended("failed", "Timeout: Meson stopped the test", seconds)
    if code < 0:
        return Ended("failed", _cases.crashed(-code), seconds)
    return Ended("failed", "" if result == "FAIL" else f"Meson says: {result}", seconds)
