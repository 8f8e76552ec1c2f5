"""Runs the tests of a Rust crate or workspace, doctests included."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from endian.checkout import files_above
from endian.core.errors import MalformedError
from endian.qemu.debian.suites import HOSTS
from endian.qemu.environment.crossbuild.toolchain.build_script import with_s390x_cfg
from endian.qemu.environment.crossbuild.toolchain.rebuilds import TRACED, TRACED_RUSTC
from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.runners import _cases
from endian.qemu.runners._cases import Ended
from endian.qemu.runners._compiled import DEFAULT_TIMEOUT, Build, CompiledRunner

# cargo announces each program. The one before may have left a line unfinished.
_PROGRAM = re.compile(r"(?:     Running .+ \(.*/(.+)\)|   Doc-tests (\S+))\n")
_TOTAL = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_TEST = re.compile(r"^test (.+?)(?: - (?:should panic|compile(?: fail)?))? +\.\.\. ", re.MULTILINE)
# The word that ends a test's output. The test may have printed something on the same line.
_RESULT = re.compile(r"(ok|FAILED|^ignored(?:, .*)?)\n*(?:\nfailures:\n|\ntest result: |\Z)")
# After the last test, libtest gives the details of some failures, and lists all of them.
_DETAILS = re.compile(
    r"^---- ([^\n]+) stdout ----\n(.*?)(?=^---- [^\n]+ stdout ----\n|^failures:\n    )", re.M | re.S
)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)\ntest result: FAILED", re.MULTILINE)
# The options with which the user chooses the programs to build and run.
_ONE_KIND = ("--lib", "--bin", "--test", "--example", "--bench", "--doc", "--all-targets")
# These options would change the output that is read here.
_PRESENTATION = re.compile(r"-q|--quiet|-v+|--verbose|--color=.*|--message-format=.*")
# cargo compiles build scripts and their dependencies for the host's CPU. A script that has no
# dependencies can be compiled for s390x instead, so that it generates the right data.
_RUSTC_WRAPPER = """#!/bin/sh
case " $*" in
*" --extern "*) ;;
*" --crate-name build_script_"*)
    exec "$@" --target s390x-unknown-linux-gnu -C linker=cc
esac
exec {next_wrapper} "$@"
"""
_USES_HOST_ORDER = re.compile(rb"_ne_bytes|NativeEndian|transmute|from_raw_parts|bytemuck")


class CargoRunner(CompiledRunner):
    """Runs `cargo test`. A test's id has its program's name, its source file and its own name."""

    name = tool = "cargo"
    may_miss_dependencies = False
    # The options that select each test program of the s390x run.
    _selectors: dict[str, tuple[str, ...]]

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
            own = _for_cargo(options)
            # Doctests are compiled as they run. Listing them builds all that they depend on.
            build.step(
                "cargo", "test", *own, *(["--", "--list"] if "--doc" in own else ["--no-run"])
            )
        if is_ours and lock.exists():
            shutil.copy(lock, kept)

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        if tests is None:
            self._selectors = {}
        for options in self._commands(tests):
            if build.traced_case:
                options = [*_for_cargo(options), "--", "--exact", build.traced_case]
            yield from self._run(build, options)

    def resume(self, build: Build, program: str, done: Sequence[str]) -> Iterator[PlainReport]:
        for options in self._commands([program]):
            options = options if "--" in options else [*options, "--"]
            listed = "".join(build.lines("cargo", "test", *options, "--list", compiles=True))
            if rest := set(re.findall(r"^(.+): test$", listed, re.MULTILINE)).difference(done):
                yield from self._run(build, [*options, "--exact", *sorted(rest)])

    def _run(self, build: Build, options: Sequence[str]) -> Iterator[PlainReport]:
        command = ["cargo", "test", "--no-fail-fast", "--message-format=json-render-diagnostics"]
        program, lines = "", list[str]()
        programs: dict[str, str] = {}
        for line in build.lines(*command, *options, compiles=True):
            if not program and line.startswith('{"reason":'):
                programs |= self._programs_in(json.loads(line))
            elif (found := _PROGRAM.search(line)) and (found[2] or found[1] in programs):
                yield from _reports(program, "".join(lines) + line[: found.start()])
                program = f"{found[2]} (doctests)" if found[2] else programs[found[1]]
                build.running, lines = program, []
            else:
                lines.append(line)
        yield from _reports(program, "".join(lines))
        build.output = "".join(lines).encode()

    def _programs_in(self, message: dict[str, Any]) -> dict[str, str]:
        """If cargo's `message` announces a test program, map its file's name to its id."""
        if not message.get("executable") or not message["profile"]["test"]:
            return {}
        name, (kind, *_) = message["target"]["name"], message["target"]["kind"]
        program = f"{name} ({os.path.relpath(message['target']['src_path'], self.root)})"
        is_named = kind in ("bin", "test", "example", "bench")
        self._selectors[program] = (f"--{kind}", name) if is_named else ("--lib",)
        return {Path(message["executable"]).name: program}

    def _commands(self, tests: Sequence[str] | None) -> list[list[str]]:
        """Return the arguments of each `cargo test` that `tests`, or else the user, asks for."""
        arguments = [word for word in self.arguments if not _PRESENTATION.fullmatch(word)]
        if not tests or any(word.startswith(_ONE_KIND) for word in _for_cargo(arguments)):
            return [arguments]
        selectors = {self._selectors[name] for name in tests if name in self._selectors}
        commands = [[*chain(*sorted(selectors)), *arguments]] if selectors else []
        # cargo does not run doctests together with other kinds.
        if any(name.endswith(" (doctests)") for name in tests):
            commands.append(["--doc", *arguments])
        return commands

    def prepare(self, build: Build) -> None:
        machine = HOSTS[build.tools.image.architecture].triplet.partition("-")[0]
        seconds = f"{self.timeout or DEFAULT_TIMEOUT:g}"
        build.variables = {
            "CARGO_TARGET_DIR": str(build.folder),
            f"CARGO_TARGET_{machine.upper()}_UNKNOWN_LINUX_GNU_RUNNER": f"timeout -v {seconds}",
            "CARGO_TERM_QUIET": "false",
            "CARGO_TERM_VERBOSE": "false",
            "RUSTDOC": "/usr/bin/rustdoc",
            # With one thread, a test's name is printed before it runs, and so before it crashes.
            "RUST_TEST_THREADS": "1",
            # libtest would hold the messages of failures until the end, and lose them in a crash.
            "RUST_TEST_NOCAPTURE": "1",
        }
        is_traced = self.guests.settings.rebuild == TRACED
        if not build.is_twin:
            _adapt_build_scripts(build, is_traced=is_traced)
        elif is_traced:
            build.adapt(r".*\.rs", _without_simd)


def _for_cargo(arguments: Sequence[str]) -> list[str]:
    """Return the arguments before `--`. The others go to the test program."""
    return list(takewhile(lambda word: word != "--", arguments))


def _without_simd(source: bytes) -> bytes:
    """Make the twin take the portable path, as s390x does, so that their traces can be compared."""
    source = re.sub(rb'(\btarget_feature *= *")', rb"\1no-", source)
    return re.sub(rb'(\w+::)*is_\w+_feature_detected!\("[^"]*"\)', b"false", source)


def _adapt_build_scripts(build: Build, *, is_traced: bool) -> None:
    """Make the project's build scripts behave as they would on s390x, or say that one may not."""
    wrapper = build.folder.with_name("rustc-wrapper")
    wrapper.parent.mkdir(parents=True, exist_ok=True)
    wrapper.write_text(_RUSTC_WRAPPER.format(next_wrapper=TRACED_RUSTC if is_traced else ""))
    wrapper.chmod(0o755)
    build.variables["RUSTC_WORKSPACE_WRAPPER"] = str(wrapper)
    build.adapt(r"build\.rs", with_s390x_cfg)
    manifests = build.read(r"Cargo\.toml")
    for name, source in build.read(r"build\.rs").items():
        manifest = manifests.get(name.replace("build.rs", "Cargo.toml"), b"")
        if b"build-dependencies" in manifest and _USES_HOST_ORDER.search(source):
            build.notes.append(
                f"{name} may depend on byte order, but has dependencies and so ran on this "
                "machine's CPU; the results on s390x may be wrong"
            )


def _reports(program: str, output: str) -> list[PlainReport]:
    """Read what one program printed. Tests print here too, so only libtest's summary is trusted."""
    if not program or re.search(r"^\d+ tests?, \d+ benchmarks?$", output, re.MULTILINE):
        return []  # Nothing has started yet, or the tests were only listed.
    has_failed = re.search(r"error: (doc)?test failed, to rerun", output)
    ended = Ended("failed", _cause(output)) if has_failed else Ended("passed")
    if not (totals := _TOTAL.findall(output)):  # The program has a harness of its own.
        return [_cases.report(program, None, ended, output)]
    details = dict(_DETAILS.findall(output))
    failures = {line.strip() for found in _FAILURES.findall(output) for line in found.splitlines()}
    _, *parts = _TEST.split(_DETAILS.sub("", output))
    names, texts, total = parts[::2], parts[1::2], sum(map(int, totals))
    is_finished = "\ntest result: " in (texts[-1] if texts else output)
    cases = []
    for name, text in zip(names, texts, strict=True):
        found = _RESULT.search(text)
        word = found[1] if found else ""
        if not found and not is_finished and name == names[-1]:
            how = _cases.ended_early(ended.cause)
        elif word == "FAILED" and name not in failures and len(names) > total and is_finished:
            continue  # libtest does not list it, so a test printed this line.
        elif name in failures or word == "FAILED":
            how = Ended("failed", _cause(text) if program.endswith(" (doctests)") else "")
        else:
            how = Ended("skipped" if word.startswith("ignored") else "passed")
        own = text[: found.start()] if found else text
        cases.append(_cases.report(program, name, how, own + details.get(name, "")))
    if not total and not has_failed:
        return []
    if not is_finished and not has_failed and not any(case.text for case in cases):
        ended = _cases.ended_early("")
    return _cases.completed(program, cases, total, ended, output)


def _cause(output: str) -> str:
    if "timeout: sending signal" in output:
        return "Timeout: the test program ran for too long"
    if found := re.search(r"\(signal: (\d+)|uncaught target signal (\d+)", output):
        return _cases.crashed(int(found[1] or found[2]))
    return ""
