"""Runs the tests of a CMake project, through CTest."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases, _programs
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import DEFAULT_TIMEOUT, Build, CompiledRunner
from endian.qemu.runners._programs import Command

# Under `-V`, each line of a test's output starts with the test's number.
_OUTPUT = re.compile(r"(\d+): (.*\n)")
_RESULT = re.compile(r" *\d+/\d+ +Test +#(\d+): (.+?) \.{3,} *(?:\*\*\*)?(.+?) *([\d.]+) sec\n")
_START = re.compile(r" +Start +(\d+): (.+)\n")
_PREAMBLE = re.compile(r"\A.*?^Test timeout computed to be: .*?\n", re.MULTILINE | re.DOTALL)
# CMake 4 refuses the old behaviour of the policies from before version 3.5.
_REMOVED_POLICY = re.compile(rb"(?i)(cmake_policy\s*\(\s*SET\s+CMP00(?:[0-5]\d|6[0-5])\s+)OLD")
_OPTION = re.compile(r"^(\w*TEST\w*):BOOL=(OFF|FALSE|NO|0)?$", re.MULTILINE | re.IGNORECASE)


class CTestRunner(CompiledRunner):
    name, tool = "ctest", "cmake"
    # The command of each test in the s390x build, from which the twin learns what to build.
    _commands: dict[str, Command]

    def prepare(self, build: Build) -> None:
        if not build.tools.version("cmake").startswith("3."):
            build.adapt(r"CMakeLists\.txt|.*\.cmake", partial(_REMOVED_POLICY.sub, rb"\1NEW"))

    def configure(self, build: Build) -> None:
        folders = ("-S", str(build.root), "-B", str(build.folder))
        build.step("cmake", *folders, "-GNinja", *self.settings.configure_args, observed=True)
        # Tests may pass the build type on, and need it to have a name. This one adds no flags.
        if b"# Configurations: \n" in (build.folder / "build.ninja").read_bytes()[:2000]:
            build.step("cmake", *folders, "-DCMAKE_BUILD_TYPE=None")

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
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
        if not build.is_twin:
            self._commands = _list(build)

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        selection = self.arguments
        if tests:
            # CMake's regular expressions take a backslash before any other character.
            selection = ["-R", "^(" + "|".join(map(re.escape, tests)) + ")$"]
        timeout = f"{self.timeout or DEFAULT_TIMEOUT:g}"
        command = ["ctest", "--test-dir", str(build.folder), "-V", "--timeout", timeout]
        commands = _list(build) if build.is_twin else self._commands
        outputs: dict[str, list[str]] = {}
        unfinished: dict[str, str] = {}
        build.output = b""
        for line in build.lines(*command, *selection):
            if found := _OUTPUT.fullmatch(line):
                outputs.setdefault(found[1], []).append(found[2])
            elif found := _RESULT.fullmatch(line):
                number, name, status, seconds = found.groups()
                unfinished.pop(number, None)
                output = _PREAMBLE.sub("", "".join(outputs.pop(number, ())))
                listing = partial(_programs.catch_cases, build, commands.get(name))
                ended = _ended(status)._replace(seconds=float(seconds))
                yield from _cases.of_program(name, ended, output, listing)
            elif found := _START.fullmatch(line):
                unfinished[found[1]] = found[2]
            else:
                build.output += line.encode()
        for number, name in unfinished.items():
            ended = Ended("failed", "CTest started the test, and gave no result")
            yield from _cases.of_program(name, ended, "".join(outputs.get(number, ())), list)

    def likely_options(self, build: Build) -> list[str]:
        names = [name for name, _ in _OPTION.findall((build.folder / "CMakeCache.txt").read_text())]
        return [f"-D{name}=ON" for name in names if not re.search("DISABLE|NO_|SKIP", name)][:3]


def _list(build: Build) -> dict[str, Command]:
    text = build.step("ctest", "--test-dir", str(build.folder), "--show-only=json-v1")
    found = {}
    for test in json.loads(text[text.index("{") :])["tests"]:
        properties = {each["name"]: each["value"] for each in test.get("properties", ())}
        if "command" in test:
            folder = Path(properties.get("WORKING_DIRECTORY", build.folder))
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
        return Ended(
            "failed", f"crashed ({status.replace('***', '').replace('Exception:', '').strip()})"
        )
    return Ended("failed", "" if status == "Failed" else f"CTest says: {status}")
