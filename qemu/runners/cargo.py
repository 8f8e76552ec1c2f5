"""Runs the tests of a Rust crate or workspace, doctests included."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from endian.checkout import files_above
from endian.core.errors import MalformedError
from endian.qemu.debian.suites import HOSTS
from endian.qemu.environment.crossbuild.toolchain.build_script import answered
from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import DEFAULT_TIMEOUT, Build, CompiledRunner

_PROGRAM = re.compile(r" *(?:Running (?:unittests )?(.+) \((?:.*/)?(.+)-\w+\)|Doc-tests (\S+))\n")
_TEST = re.compile(r"^test (.+?)(?: - (?:should panic|compile(?: fail)?))? \.\.\. ", re.MULTILINE)
_FAILURE = re.compile(
    r"^---- (.+?) stdout ----\n(.*?)(?=^---- .+ stdout ----\n|^failures:\n)", re.M | re.S
)
# The options with which the user chooses the programs to build and run.
_ONE_KIND = ("--lib", "--bin", "--test", "--example", "--bench", "--doc", "--all-targets")


class CargoRunner(CompiledRunner):
    """A test's id is its program's name, its source file, and its own name."""

    name = tool = "cargo"

    def outermost_folder(self) -> Path:
        return files_above(self.root, "Cargo.toml")[-1].parent

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
        if any(argument.partition("=")[0] == "--target" for argument in self.arguments):
            raise MalformedError("endian chooses cargo's --target itself, so leave that option out")
        # cargo writes a lock if there is none. Keeping it saves asking the registry in each run.
        workspace, kept = self.guests.workspace, build.folder.with_name("Cargo.lock")
        lock = (
            workspace.copy / self.outermost_folder().relative_to(workspace.checkout) / "Cargo.lock"
        )
        is_ours = not self.guests.in_place and not lock.exists()
        if is_ours and kept.exists():
            shutil.copy(kept, lock)
        for options in self._commands(tests):
            options = options[: options.index("--")] if "--" in options else options
            # Doctests are compiled as they run, so only their library can be built now.
            verb = ["build"] if "--doc" in options else ["test", "--no-run"]
            build.step("cargo", *verb, *(word for word in options if word != "--doc"))
        if is_ours and lock.exists():
            shutil.copy(lock, kept)

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        for options in self._commands(tests):
            program, lines = "", list[str]()
            for line in build.lines("cargo", "test", "--no-fail-fast", *options, compiles=True):
                if found := _PROGRAM.fullmatch(line):
                    yield from _reports(program, "".join(lines))
                    program = f"{found[2]} ({found[1]})" if found[1] else f"{found[3]} (doctests)"
                    lines = []
                lines.append(line)
            yield from _reports(program, "".join(lines))
            build.output = "".join(lines).encode()

    def _commands(self, tests: Sequence[str] | None) -> list[list[str]]:
        """The arguments of `cargo test` for those programs. Otherwise, they are the user's."""
        sources = [name.rpartition(" (")[2].removesuffix(")") for name in tests or ()]
        if not tests or any(word.startswith(_ONE_KIND) for word in self.arguments):
            return [self.arguments]
        kinds = {
            "--lib" if each == "src/lib.rs" else "--tests" for each in {*sources} - {"doctests"}
        }
        # cargo does not run doctests together with other kinds.
        commands = [[*sorted(kinds), *self.arguments]] if kinds else []
        return [*commands, ["--doc", *self.arguments]] if "doctests" in sources else commands

    def prepare(self, build: Build) -> None:
        machine = HOSTS[build.tools.image.architecture].triplet.partition("-")[0]
        seconds = f"{self.timeout or DEFAULT_TIMEOUT:g}"
        build.variables = {
            "CARGO_TARGET_DIR": str(build.folder),
            f"CARGO_TARGET_{machine.upper()}_UNKNOWN_LINUX_GNU_RUNNER": f"timeout -v {seconds}",
            "RUSTDOC": "/usr/bin/rustdoc",
            # With one thread, a test's name is printed before it runs, and so before it crashes.
            "RUST_TEST_THREADS": "1",
            # libtest would hold the messages of failures until the end, and lose them in a crash.
            "RUST_TEST_NOCAPTURE": "1",
        }
        if not build.is_twin:
            # A build script runs on the host's CPU, but must decide as it would on s390x.
            build.adapt(r"build\.rs", answered)


def _reports(program: str, output: str) -> Iterator[PlainReport]:
    """Read what libtest printed for one program."""
    run, _, after = output.partition("\nfailures:\n")
    failures: dict[str, str] = dict(_FAILURE.findall(f"{after}\nfailures:\n"))
    cause = ""
    if "timeout: sending signal" in output:
        cause = "Timeout: the test program ran for too long"
    elif found := re.search(r"\(signal: (\d+)|uncaught target signal (\d+)", output):
        cause = _cases.crashed(int(found[1] or found[2]))
    names, texts = (parts := _TEST.split(run))[1::2], parts[2::2]
    finished = "\ntest result: " in output
    for number, (name, text) in enumerate(zip(names, texts, strict=True), 1):
        nodeid, result = (
            f"{program}::{name}",
            re.findall(
                r"(ok|FAILED|ignored)(?:, .*)?\n", text.partition("\ntest result: ")[0] + "\n"
            ),
        )
        if not result or (number == len(names) and not finished):
            yield _cases.report(nodeid, _cases.ended_early(cause), text)
        elif result[-1] == "FAILED":
            yield _cases.report(
                nodeid, Ended("failed"), text.rpartition("FAILED")[0] + failures.get(name, "")
            )
        else:
            yield _cases.report(nodeid, Ended("passed" if result[-1] == "ok" else "skipped"))
    if program and not finished and not names:
        # The program has its own harness, or crashed before its first test.
        failed = "error: test failed" in output
        yield _cases.report(program, Ended("failed", cause) if failed else Ended("passed"), output)
