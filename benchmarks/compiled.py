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
from benchmarks.traces import check

ENDIAN = (sys.executable, "-m", "endian")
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
    "google-glog": Release("deb bookworm google-glog 0.6.0-2", False),
    "cxxopts": Release("deb forky cxxopts 3.3.1-1", False),
    "libinih": Release("deb forky libinih 61-1", False, configure="-Dtests=true"),
    "libogg": Release("deb bookworm libogg 1.3.5-3", False, command="./configure && make check"),
    "libisal": Release(
        "deb bookworm libisal 2.30.0-5",
        True,
        command="./autogen.sh && ./configure && make check TESTS=erasure_code/gf_vect_mul_test",
    ),
}


def timed(folder: Path, *command: str, **variables: str) -> tuple[float, int, str]:
    start = time.perf_counter()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, text=True, **streams)
    return time.perf_counter() - start, done.returncode, done.stdout


def verdict(name: str, release: Release, folder: Path) -> None:
    command = ["run", "sh", "-c", release.command] if release.command else ["test"]
    arguments = release.arguments.split()
    _, code, out = timed(
        folder, *ENDIAN, *command, *arguments, ENDIAN_CONFIGURE_ARGS=release.configure
    )
    sign = "FAIL: " if release.command else "\ns390x only ("
    is_right = (code != 0 and sign in out) if release.faulty else code == 0
    check(is_right, f"{name} {'fails' if release.faulty else 'passes'}: exit code {code}")
    if not is_right:
        print(out[-3000:])


def speed(folder: Path) -> None:
    """This follows a first run, so the image is warm. A new definition defeats ccache."""
    fresh = {"ENDIAN_CONFIGURE_ARGS": f"-DCMAKE_CXX_FLAGS=-DRUN_{time.time_ns()}"}
    first, _, _ = timed(folder, *ENDIAN, "test", **fresh)
    with (folder / "src/demangle_unittest.cc").open("a") as file:
        print("int edited;", file=file)
    again, _, _ = timed(folder, *ENDIAN, "test", **fresh)
    report("google-glog after an edit, against the first run", again, first, at_most=0.2)
    script = "cmake -S . -B {0} -GNinja && ninja -C {0} -j2"
    cross, native = (
        timed(
            folder,
            *ENDIAN,
            "run",
            *twin,
            "env",
            "CCACHE_DISABLE=1",
            "sh",
            "-c",
            script.format(name),
        )[0]
        for twin, name in (([], "cross"), (["--twin"], "native"))
    )
    report("google-glog's build, against a native one", cross, native, at_most=2)
    # A script that names no tool gets only the s390x packages that are asked for.
    steps = f"{script.format('emulated')} && ctest --test-dir emulated"
    (folder / "emulated.py").write_text(f"import os; os.system({steps!r})")
    packages = [f"--package={name}" for name in ("g++", "cmake", "ninja-build")]
    command = [*ENDIAN, "run", "--bare", *packages, "python3"]
    timed(folder, *command, "-c", "")
    emulated, _, _ = timed(folder, *command, "emulated.py", CMAKE_POLICY_VERSION_MINIMUM="3.5")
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
