"""C, C++ and Rust releases under `endian test`: their verdicts, and the speed of a build.

`python -m benchmarks.compiled [NAME...]`. The releases come from crates.io and Debian, through the
`get-release` script of the shared material.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import report
from benchmarks.traces import check, is_named

GET_RELEASE = Path(__file__).resolve().parents[2] / "shared/cases/get-release"


class Release(NamedTuple):
    source: str
    faulty: bool
    arguments: str = ""
    configure: str = ""
    # For a project that `endian test` has no runner for.
    command: str = ""


RELEASES = {
    "tiny-keccak": Release("crate tiny-keccak 1.4.2", True),
    "tiny-keccak-fixed": Release("crate tiny-keccak 1.4.4", False),
    "crc32fast": Release("crate crc32fast 1.1.1", True, "--lib"),
    "crc32fast-fixed": Release("crate crc32fast 1.1.2", False, "--lib"),
    "wide": Release("crate wide 0.6.5", True, "--lib --test t_f32x4"),
    "wide-fixed": Release("crate wide 0.7.7", False, "--lib"),
    "libstreamvbyte": Release(
        "deb bookworm libstreamvbyte 0.4.1-4", True, configure="-DSTREAMVBYTE_DISABLE_NATIVE=ON"
    ),
    "cjson": Release("deb bookworm cjson 1.7.15-1+deb12u4", False),
    # Two cases of `symbolize` do fail on s390x only: they allow less stack than its frames take.
    "google-glog": Release("deb bookworm google-glog 0.6.0-2", False, "-E symbolize"),
    "cxxopts": Release("deb forky cxxopts 3.3.1-1", False),
    "libinih": Release("deb forky libinih 61-1", False, configure="-Dtests=true"),
    "libogg": Release("deb bookworm libogg 1.3.5-3", False, command="./configure && make check"),
    "libisal": Release(
        "deb bookworm libisal 2.30.0-5",
        True,
        command="./autogen.sh && ./configure && make check TESTS=erasure_code/gf_vect_mul_test",
    ),
}
FAULTY_LINES = {
    "tiny-keccak": r"src/lib.rs:25[37]",
    "crc32fast": r"src/baseline.rs:38",
    "wide": r"src/lib.rs:(701|821)",
    "libstreamvbyte": r"streamvbyte_(encode.c:4[04]|decode.c:(46|50))",
}


def timed(folder: Path, *arguments: str, **variables: str) -> tuple[float, int, str]:
    """Run endian, and return its CPU time, its exit code and its output."""
    before = os.times()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command, env = [sys.executable, "-m", "endian", *arguments], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=env, text=True, **streams)
    return sum(os.times()[2:4]) - sum(before[2:4]), done.returncode, done.stdout


def seconds(folder: Path, *arguments: str, **variables: str) -> float:
    """The CPU time of a command that must succeed."""
    used, code, out = timed(folder, *arguments, **variables)
    if code:
        sys.exit(f"{out[-3000:]}\nendian {' '.join(arguments)} exited with {code}")
    return used


def verdict(name: str, release: Release, folder: Path) -> None:
    command = ["run", "sh", "-c", release.command] if release.command else ["test"]
    arguments = release.arguments.split()
    used, code, out = timed(folder, *command, *arguments, ENDIAN_CONFIGURE_ARGS=release.configure)
    sign = "FAIL: " if release.command else "\ns390x only ("
    is_right = (code != 0 and sign in out) if release.faulty else code == 0
    expected = "fails" if release.faulty else "passes"
    check(is_right, f"{name} {expected}: exit code {code}, after {used:.0f} s of CPU time")
    if not is_right:
        print(out[-3000:])
    if name in FAULTY_LINES:
        summary = out.partition("= byte order =")[2]
        check(is_named(name, [FAULTY_LINES[name]], summary), f"{name}'s faulty line is named")


def speed(folder: Path) -> None:
    """This follows a first run, so the image is warm. A new seed defeats ccache."""
    fresh = {"ENDIAN_CONFIGURE_ARGS": f"-DCMAKE_CXX_FLAGS=-frandom-seed={time.time_ns()}"}
    first = seconds(folder, "test", "-E", "symbolize", **fresh)
    with (folder / "src/demangle_unittest.cc").open("a") as file:
        print("int edited;", file=file)
    again = seconds(folder, "test", "-E", "symbolize", **fresh)
    report("google-glog after an edit, against the first run", again, first, at_most=0.2)

    script = "cmake -S . -B {0} -GNinja && ninja -C {0} -j2"
    builds = []
    for name, run in ("cross", ["run"]), ("native", ["run", "--twin"]):
        seconds(folder, *run, "cmake", "--version")  # This builds the image.
        builds.append(
            seconds(folder, *run, "sh", "-c", f"export CCACHE_DISABLE=1; {script.format(name)}")
        )
    report("google-glog's build, against a native one", *builds, at_most=2)

    # A Python script names no tool, so it gets only the s390x packages that are asked for.
    packages = [f"--package={name}" for name in ("g++", "cmake", "ninja-build", "libgmock-dev")]
    python = ["run", "--bare", *packages, "python3", "-c"]
    steps = f"{script.format('emulated')} && ctest --test-dir emulated -E symbolize"
    seconds(folder, *python, "")
    program = f"import subprocess; subprocess.run({steps!r}, shell=True, check=True)"
    emulated = seconds(folder, *python, program, CMAKE_POLICY_VERSION_MINIMUM="3.5")
    report("google-glog, against the emulated compiler", first, emulated, speedup=6)


def main() -> None:
    for name in sys.argv[1:] or RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            source = [*RELEASES[name].source.split(), folder]
            subprocess.run(["bash", GET_RELEASE, *source], check=True, stderr=subprocess.DEVNULL)
            verdict(name, RELEASES[name], Path(folder))
            if name == "google-glog":
                speed(Path(folder))


if __name__ == "__main__":
    main()
