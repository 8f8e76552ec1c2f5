"""Runs the tests of a CMake project, through CTest."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from endian.qemu import cache
from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases, _programs
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import (
    DEFAULT_TIMEOUT,
    SLOWDOWN,
    Build,
    BuildFailedError,
    CompiledRunner,
)
from endian.qemu.runners._programs import Command

# Under `-V`, each line of a test's output starts with the test's number.
_OUTPUT = re.compile(r"(\d+): (.*\n)")
# If a test fails by a regular expression, the time is on a later line than the status.
_RESULT = re.compile(
    r" *(?:\d+/\d+)? +Test +#(\d+): (.+?) \.{3,} *(?:\*\*\*)?(.+?) *(?:([\d.]+) sec)?\n"
)
_START = re.compile(r" +Start +(\d+): (.+)\n")
_LISTED = re.compile(r"^ +Test +#(\d+): (.+)$", re.MULTILINE)
_PREAMBLE = re.compile(r"\A.*?^Test timeout computed to be: .*?\n", re.MULTILINE | re.DOTALL)
# CMake 4 refuses the old behaviour of the policies from before version 3.5.
_REMOVED_POLICY = re.compile(rb"(?i)(cmake_policy\s*\(\s*SET\s+CMP00(?:[0-5]\d|6[0-5])\s+)OLD")
_OUR_LINES = b"\n# Added by endian.\n"
_OPTION = re.compile(r"^(\w*TEST\w*):BOOL=(OFF|FALSE|NO|0)?$", re.MULTILINE | re.IGNORECASE)


class CTestRunner(CompiledRunner):
    name, tool = "ctest", "cmake"
    build_files = r"CMakeLists\.txt|.*\.cmake"
    # The command of each test in the s390x build, from which the twin learns what to build.
    _commands: dict[str, Command]
    # The tests of the latest build, as CTest describes them.
    _listed: list[dict[str, Any]]

    def prepare(self, build: Build) -> None:
        if not build.tools.version("cmake").startswith("3."):
            build.adapt(self.build_files, partial(_REMOVED_POLICY.sub, rb"\1NEW"))

    def configure(self, build: Build) -> None:
        folders = ("-S", str(build.root), "-B", str(build.folder))
        try:
            build.step("cmake", *folders, "-GNinja", *self.settings.configure_args, observed=True)
        except BuildFailedError as error:
            # Debian has GoogleMock in a package of its own, which CMake never asks for by name.
            if b"GTest::gmock" in error.args[0]:
                _programs.add_modules(build, {"gmock"})
            raise
        # Tests may pass the build type on, and need it to have a name. This one adds no flags.
        if b"# Configurations: \n" in (build.folder / "build.ninja").read_bytes()[:2000]:
            build.step("cmake", *folders, "-DCMAKE_BUILD_TYPE=None")

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
        _programs.add_frameworks(build, "CMakeCache.txt")
        needed = _programs.targets_of(build, list(map(self._commands.get, tests))) if tests else []
        _programs.ninja(build, *needed)
        if not needed:
            # A project may leave its tests out of the default target, for a `check` target.
            scripts = (
                path.read_text(errors="replace")
                for path in build.folder.rglob("CTestTestfile.cmake")
            )
            paths = {path for text in scripts for path in re.findall(r'"(/[^"\n]+)"', text)}
            if programs := _programs.targets_among(build, paths):
                _programs.ninja(build, *programs)
        self._listed = self._list_with_limits(build)
        if not build.is_twin:
            self._commands = _commands(build, self._listed)

    def _list_with_limits(self, build: Build) -> list[dict[str, Any]]:
        """List the tests, and give them time limits that allow for emulation."""
        script = build.folder / "CTestTestfile.cmake"
        if not script.exists():
            return []
        original = script.read_bytes().partition(_OUR_LINES)[0]
        script.write_bytes(original)
        text = build.step("ctest", "--test-dir", str(build.folder), "--show-only=json-v1")
        # CTest has begun its logs, and a run that changed them would cause a new configuration.
        cache.remove_tree(build.folder / "Testing")
        tests: list[dict[str, Any]] = json.loads(text[text.index('{\n  "') :])["tests"]
        lines = []
        for test in tests:
            own = _properties(test).get("TIMEOUT")
            seconds = self.timeout or (own * SLOWDOWN if own else DEFAULT_TIMEOUT)
            # Catch2 answers SIGTERM with the name of the case that is running.
            limits = f"TIMEOUT {seconds:f} TIMEOUT_SIGNAL_NAME SIGTERM"
            lines.append(f"set_tests_properties([===[{test['name']}]===] PROPERTIES {limits})\n")
        script.write_bytes(original + _OUR_LINES + "".join(lines).encode())
        return tests

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        command = ["ctest", "--test-dir", str(build.folder)]
        if tests:
            # Tests are chosen by number, since CTest refuses a long regular expression. The user's
            # filters would change the numbers.
            pairs = pairwise(self.arguments)
            command += next((pair for pair in pairs if pair[0] in ("-C", "--build-config")), ())
            wanted, listed = set(tests), _LISTED.findall(build.step(*command, "-N"))
            numbers = [number for number, name in listed if name in wanted]
            if not numbers:
                return
            command += ["-I", ",".join(["0,0,0", *numbers])]
        else:
            # `-v` is endian's way to list each result, and means nothing to CTest.
            command += [word for word in self.arguments if word not in ("-v", "-Q", "--quiet")]
        commands = _commands(build, self._listed)
        outputs: dict[str, list[str]] = {}
        unfinished: dict[str, str] = {}
        build.output = b""
        for line in build.lines(*command, "-V"):
            if found := _OUTPUT.fullmatch(line):
                outputs.setdefault(found[1], []).append(found[2])
            elif found := _RESULT.fullmatch(line):
                number, name, status, seconds = found.groups()
                unfinished.pop(number, None)
                output = _PREAMBLE.sub("", "".join(outputs.pop(number, ())))
                if status not in ("Passed", "Failed"):
                    output += f"CTest says: {status}\n"
                listing = partial(_programs.catch_cases, build, commands.get(name))
                ended = _ended(status)._replace(seconds=float(seconds or 0))
                yield from _cases.of_program(name, ended, output, listing)
            elif found := _START.fullmatch(line):
                unfinished[found[1]] = found[2]
            else:
                build.output += line.encode()
            build.running = ", ".join(unfinished.values())
        for number, name in unfinished.items():
            ended = Ended("failed", "CTest started the test, and gave no result")
            yield _cases.report(name, None, ended, "".join(outputs.get(number, ())))

    def likely_options(self, build: Build) -> list[str]:
        names = [name for name, _ in _OPTION.findall((build.folder / "CMakeCache.txt").read_text())]
        return [f"-D{name}=ON" for name in names if not re.search("DISABLE|NO_|SKIP", name)][:3]


def _properties(test: dict[str, Any]) -> dict[str, Any]:
    return {each["name"]: each["value"] for each in test.get("properties", ())}


def _commands(build: Build, tests: Sequence[dict[str, Any]]) -> dict[str, Command]:
    """The command of each test whose program exists."""
    found = {}
    for test in tests:
        if "command" in test:
            folder = Path(_properties(test).get("WORKING_DIRECTORY", build.folder))
            found[test["name"]] = Command(test["command"], folder)
    return found


def _ended(status: str) -> Ended:
    if status == "Passed":
        return Ended("passed")
    if status.startswith(("Skipped", "Not Run (Disabled)")):
        return Ended("skipped")
    if status.startswith("Timeout"):
        return Ended("failed", "Timeout: CTest stopped the test")
    if "Exception" in status or "aborted" in status:
        how = status.replace("***", "").replace("Exception:", "").strip()
        return Ended("failed", f"crashed ({how})")
    return Ended("failed")
