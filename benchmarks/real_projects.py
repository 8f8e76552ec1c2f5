"""Other projects' suites on s390x, from unmodified source releases with no [tool.endian].

Prints the table of docs/environment.md. Arguments choose projects by name.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.harness import best_times, report
from endian.qemu.container import Container
from endian.qemu.project import prepare
from endian.qemu.project.pypi.indexes import PythonIndexes
from endian.qemu.project.pypi.settings import read_index_settings
from endian.qemu.project.userbase.store import Store
from endian.qemu.settings import load_settings


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    built_with: str
    module: str | None
    """The extension that the tests must have imported."""
    arguments: tuple[str, ...] = ()


CONTOURPY = ("array", "chunk", "constructor", "convert", "dechunk", "minimal", "static", "z_interp")
ML_DTYPES = ("dlpack", "finfo", "iinfo", "metadata")
PROJECTS = [
    Project("markupsafe", "3.0.4", "C, setuptools", "markupsafe._speedups"),
    Project("msgpack", "1.2.4", "Cython, setuptools", "msgpack._cmsgpack"),
    Project("bitarray", "3.9.2", "C, setuptools", "bitarray._bitarray"),
    Project(
        "ml-dtypes",
        "0.7.0",
        "C++, scikit-build-core",
        "ml_dtypes._ml_dtypes_ext",
        tuple(f"ml_dtypes/tests/{name}_test.py" for name in ML_DTYPES),
    ),
    Project(
        "contourpy",
        "1.4.0",
        "C++, meson-python",
        "contourpy._contourpy",
        tuple(f"tests/test_{name}.py" for name in CONTOURPY),
    ),
    # Its source release holds no test files, only the examples in its docstrings.
    Project("onnx-ir", "1.2.0", "pure Python", None, ("--doctest-modules", "src")),
]

# Loaded with -p. It fails the run unless the tests used an s390x build of the module.
WITNESS = """
import os, sys

def pytest_sessionfinish(session):
    if name := os.environ["EXTENSION"]:
        with open(sys.modules[name].__file__, "rb") as file:
            header = file.read(20)
        assert header[:4] == b"\\x7fELF" and header[18:] == b"\\0\\x16", "not an s390x library"
    with open(os.environ["WITNESS"], "w") as file:
        file.write(sys.byteorder)
"""
PYTEST = [sys.executable, "-P", "-m", "pytest", "--endian=big"]


def unpack(project: Project, store: Store, folder: Path) -> Path:
    releases = store.index.listing(project.name).releases
    link = next(r.link for r in releases if str(r.version) == project.version and not r.tags)
    return Path(shutil.copytree(store.source(link), folder / project.name))


def run(project: Project, root: Path) -> float:
    """Run the suite, and give the time that it took."""
    folder = root.parent
    witness = folder / "witness.txt"
    witness.unlink(missing_ok=True)
    variables = {
        "PYTHONPATH": folder / "lib",
        "EXTENSION": project.module or "",
        "WITNESS": witness,
    }
    command = [*PYTEST, "-p", "witness", f"--junitxml={folder}/report.xml", *project.arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True)
    if not witness.exists() or witness.read_text() != "big" or done.returncode not in (0, 1):
        sys.exit(f"{project.name} was not tested:\n{(done.stdout + done.stderr).decode()[-4000:]}")
    return time.perf_counter() - start


def outcomes(path: Path) -> tuple[int, int, list[str]]:
    """How many tests passed, how many skipped, and which failed."""
    cases = list(ElementTree.parse(path).iter("testcase"))
    failed = [c.attrib["name"] for c in cases if {"failure", "error"} & {part.tag for part in c}]
    skipped = sum(case.find("skipped") is not None for case in cases)
    return len(cases) - skipped - len(failed), skipped, failed


def warm_start(root: Path) -> None:
    """One test of a compiled project, beside pytest started straight in the guest."""
    one = ["-q", "tests/test_exception_custom_html.py"]
    settings = load_settings(root)
    environment = prepare(settings, root)
    container = Container(environment.image, settings)
    bare = environment.launch(["python3", "-m", "pytest", *one], cwd=root)
    ours, peer = best_times(
        lambda: subprocess.run([*PYTEST, *one], cwd=root, capture_output=True, check=True),
        lambda: container.capture(bare).check_returncode(),
    )
    report("second run, against a bare guest pytest plus 1 s", ours, peer + 1, at_most=1)


def main(*names: str) -> None:
    print("| Project | Built from | Passed | Skipped | Failed | First run | Next run |")
    print("|---|---|---|---|---|---|---|")
    failures = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "lib").mkdir()
        (folder / "lib/witness.py").write_text(WITNESS)
        store = Store(folder / "downloads", PythonIndexes(lambda: read_index_settings(folder)))
        for project in (p for p in PROJECTS if not names or p.name in names):
            root = unpack(project, store, folder)
            first, second = run(project, root), run(project, root)
            passed, skipped, failed = outcomes(folder / "report.xml")
            failures += [f"{project.name} failed {name}" for name in failed]
            print(
                f"| {project.name} {project.version} | {project.built_with} | {passed} | {skipped} "
                f"| {len(failed)} | {first:.0f} s | {second:.0f} s |",
                flush=True,
            )
        print(*failures, sep="\n")
        if (folder / "markupsafe").exists():
            warm_start(folder / "markupsafe")


if __name__ == "__main__":
    main(*sys.argv[1:])
