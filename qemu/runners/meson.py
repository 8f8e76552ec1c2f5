"""Runs the tests of a Meson project."""

import glob
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases, _programs
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import SLOWDOWN, Build, CompiledRunner
from endian.qemu.runners._programs import Command

# Meson's default limit for a test, in seconds. Only a factor for all limits can be given.
_USUAL_TIMEOUT = 30


class MesonRunner(CompiledRunner):
    name = tool = "meson"
    build_files = r"meson\.build|meson\.options|meson_options\.txt"

    def configure(self, build: Build) -> None:
        again = ["--reconfigure"] if (build.folder / "build.ninja").exists() else []
        folders = (str(build.folder), str(build.root))
        build.step("meson", "setup", *again, *self.settings.configure_args, *folders, observed=True)

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
        commands = _list(build)
        _programs.add_frameworks(build, "meson-logs/meson-log.txt")
        wanted = [commands.get(_own_name(test, commands)) for test in tests or ()]
        needed = _programs.targets_of(build, wanted) if wanted else []
        _programs.ninja(build, *(needed or ["all", "meson-test-prereq"]))

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        factor = self.timeout / _USUAL_TIMEOUT if self.timeout else SLOWDOWN
        command = ["meson", "test", "-C", str(build.folder), "--no-rebuild", f"-t{factor:g}"]
        commands, selection = _list(build), self.arguments
        if tests:
            # Meson takes a name for a pattern, and what is before a colon for a project.
            names = {_own_name(test, commands) for test in tests}
            selection = [f":{glob.escape(name)}" for name in sorted(names & commands.keys())]
            if not selection:
                return
        uses = Counter(test["name"] for test in _introspected(build, "tests"))
        for entry in _logged(build, [*command, *selection]):
            name = _own_name(entry["name"], commands)
            output = (entry.get("stdout") or "") + (entry.get("stderr") or "")
            listing = partial(_programs.catch_cases, build, commands.get(name))
            test = name if uses[name] == 1 else entry["name"]
            yield from _cases.of_program(test, _ended(entry), output, listing)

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


def _own_name(name: str, names: Iterable[str]) -> str:
    """Remove the suites and the project that Meson's log puts before a test's name."""
    return max(filter(name.endswith, names), key=len, default=name)


def _logged(build: Build, command: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Run `meson test`, and yield each entry of its JSON log as it appears."""
    # Meson adds the name of a test setup to that of the log.
    logs, position = "meson-logs/endian*.json", 0
    for log in build.folder.glob(logs):
        log.unlink()
    build.output, build.running = b"", "Meson's tests"
    # The last entries may be written after Meson's last line of output.
    for line in chain(build.lines(*command, "--logbase=endian"), [""]):
        build.output += line.encode()
        for log in build.folder.glob(logs):
            with log.open("rb") as file:
                file.seek(position)
                entries = file.read().split(b"\n")[:-1]
            position += sum(len(entry) + 1 for entry in entries)
            yield from map(json.loads, entries)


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
