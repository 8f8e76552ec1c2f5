"""Lint on other projects' source releases: known faults, and speed.

`python -m benchmarks.lint survey` and `… formats` print the findings to read for precision.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.harness import report
from benchmarks.survey.host import source_release
from benchmarks.survey.projects import PROJECTS
from endian.lint.findings import LintFinding
from endian.lint.run import lint_paths
from tests.lint.test_cases import LONG

# Each release, the places of its reported fault, and the release that fixes it. A crate has an @.
FAULTY = [
    ("sqlite-fts4==1.0.1", "sqlite_fts4/__init__.py:35", "1.0.3"),
    ("bitarray==2.3.4", "_bitarray.c:242", "2.3.5"),
    ("subliminal==2.4.0", "test_subtitle.py:206", "2.5.0"),
    ("pyxdf==1.16.6", "pyxdf.py:477", "1.16.8"),
    ("wyoming==1.7.1", "pyaudioop.py:60 pyaudioop.py:81 pyaudioop.py:215", "1.11.0"),
    ("json-tricks==3.17.3", "encoders.py:435", None),
    (
        "pydicom==3.0.2",
        "processing.py:170 processing.py:465 numpy_handler.py:127 numpy_handler.py:202",
        None,
    ),
    ("datasketch==2.0.0", "b_bit_minhash.py:170", None),
    ("datasketch==2.0.0", "lean_minhash.py:315 datasketch/lsh.py:553", None),
    ("bitstruct==8.21.0", "c.c:431 c.c:450", "8.24.0"),
    ("dbus-fast==2.37.0", "unmarshaller.pxd:119", None),
    ("ormsgpack==1.12.1", "cpython/unicode.rs:14", "1.12.2"),
    ("orjson==3.10.9", "per_type/int.rs:58", None),
    ("tiny-keccak@1.4.2", "lib.rs:253 lib.rs:257", "1.4.4"),
    ("crc32fast@1.1.1", "baseline.rs:38", "1.1.2"),
    ("wide@0.6.5", "lib.rs:701 lib.rs:821", "0.7.7"),
]
TIMED = {
    "Python": ["pydicom==3.0.2"],
    "C with Python": ["regex==2026.12.23", "cffi==2.1.1"],
    "Rust": ["parquet@52.0.0", "nix@0.29.0"],
}
# Readers and writers of binary formats, which the survey has few of.
FORMATS = """
    asammdf bioread biopython dbfread fabio fitparse flowio hdf5storage kaldiio lasio
    mpyq pyabf pygltflib pyvista readlif soundcard spectral uproot
    ahash@0.8.11 arrow-buffer@52.0.0 candle-core@0.6.0 exr@1.72.0 fxhash@0.2.1 murmur3@0.5.2
    netlink-packet-utils@0.5.2 nix@0.29.0 parquet@52.0.0 png@0.17.13 polars-parquet@0.41.3
    rust-crypto@0.2.36 simd-json@0.13.10 sled@0.34.7 tiff@0.9.1 twox-hash@1.6.3
"""


def speed(source: Callable[[str], Path]) -> None:
    for name, releases in TIMED.items():
        folders = list(map(source, releases))
        start = time.process_time()
        lines = sum(lint_paths([folder]).lines for folder in folders)
        seconds = (time.process_time() - start) * 100_000 / lines
        report(f"CPU time for 100,000 of {lines:,} lines of {name}", seconds, 5, at_most=1)


def known_faults(source: Callable[[str], Path]) -> None:
    missed = noisy = 0
    for release, places, fixed in FAULTY:
        found = lint_paths([source(release)]).findings
        named = [[f for f in found if place(f).endswith(each)] for each in places.split()]
        by_default = all(any(f.likely for f in each) for each in named)
        missed += not by_default
        line = f"{release}: missed"
        if all(named):
            line = f"{release}: {'named' if by_default else 'only by --all'}"
        if fixed:
            left = likely(source(re.sub(r"(?<=[=@])[\d.]+$", fixed, release)))
            noisy += bool(left)
            line += f"; {len(left)} findings in {fixed}"
        print(line, flush=True)
    verdict = "MISSED" if missed > len(FAULTY) / 5 else "met   "
    print(verdict, f"{missed} of {len(FAULTY)} not named by default, at most one in five")
    print("MISSED" if noisy else "met   ", f"{noisy} fixed releases have findings")


def sample(folders: list[Path]) -> None:
    found = [(folder, each) for folder in folders for each in likely(folder)]
    print(f"{len(found)} findings in {len(folders)} projects")
    for folder, each in sorted(random.Random(0).sample(found, min(50, len(found)))):
        line = each.path.read_bytes().splitlines()[each.line - 1].decode(errors="replace").strip()
        print(f"{each.path.relative_to(folder)}:{each.line}: {each.rule} {line}")


def likely(folder: Path) -> list[LintFinding]:
    return [each for each in lint_paths([folder]).findings if each.likely]


def place(finding: LintFinding) -> str:
    return f"{finding.path.as_posix()}:{finding.line}"


def crate(release: str, folder: Path) -> Path:
    """`cargo info` downloads a crate, without its dependencies, through the user's settings."""
    subprocess.run(["cargo", "info", "-q", release], cwd=folder, check=True, capture_output=True)
    home = Path(os.environ.get("CARGO_HOME", "~/.cargo")).expanduser()
    return next(home.glob(f"registry/src/*/{release.replace('@', '-')}"))


def growth(folder: Path) -> None:
    for name, (heading, line, end) in LONG.items():
        seconds = []
        for length in (1, 1000, 4000):  # The first run imports the rules.
            body = [line.replace("#", str(at)) for at in range(length)]
            (folder / name).write_text("\n".join([heading, *body, end]))
            start = time.process_time()
            lint_paths([folder / name])
            seconds.append(time.process_time() - start)
        report(f"{name}: a function of 4,000 lines, over 1,000", *seconds[:0:-1], at_most=6)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        @cache
        def source(release: str) -> Path:
            if "@" in release:
                return crate(release, Path(folder))
            name, _, version = release.partition("==")
            return source_release(name, version, Path(folder))[0]

        match sys.argv[1:]:
            case ["survey"]:
                sample([source(f"{each.name}=={each.version}") for each in PROJECTS])
            case ["formats"]:
                sample([source(each) for each in FORMATS.split()])
            case _:
                known_faults(source)
                speed(source)
                growth(Path(folder))


if __name__ == "__main__":
    main()
