"""Extensions built by the cross compilers and by s390x's own under emulation, and rebuilds."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.harness import report
from endian.qemu.container import Container
from endian.qemu.environment import prepare
from endian.qemu.environment.crossbuild.toolchain import Toolchain, rust
from endian.settings import load_settings

PYPROJECT = """
[build-system]
requires = ["setuptools", "{}"]
build-backend = "setuptools.build_meta"
"""
# The backend's own time is the same on both sides, so the compiler's is noted apart.
TIMED = """
import os, time
from setuptools import setup

def timed(command):
    class Timed(command):
        def build_extension(self, *arguments):
            start = time.perf_counter()
            made = super().build_extension(*arguments)
            with open(os.environ["TIMING"], "w") as file:
                print(time.perf_counter() - start, file=file)
            return made
    return Timed
"""
PYBIND11_SETUP = """
from pybind11.setup_helpers import Pybind11Extension
from setuptools.command.build_ext import build_ext
extension = Pybind11Extension("counts", ["counts.cc"])
setup(name="counts", version="1", ext_modules=[extension], cmdclass={"build_ext": timed(build_ext)})
"""
PYBIND11_SOURCE = """
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

struct Counter {
    std::map<std::string, int> counts;
    void add(const std::vector<std::string> &words) { for (auto &word : words) counts[word]++; }
};

PYBIND11_MODULE(counts, module) {
    pybind11::class_<Counter>(module, "Counter")
        .def(pybind11::init<>())
        .def("add", &Counter::add)
        .def_readonly("counts", &Counter::counts);
}
"""
RUST_SETUP = """
from setuptools_rust import Binding, RustExtension, build_rust
extension = RustExtension("counts", binding=Binding.NoBinding)
setup(name="counts", version="1", py_modules=[], rust_extensions=[extension],
      cmdclass={"build_rust": timed(build_rust)})
"""
MANIFEST = """
package = {name = "counts", version = "1.0.0", edition = "2021"}
lib = {crate-type = ["cdylib"], path = "counts.rs"}
"""
# With no other crate, so that nothing is downloaded while it is timed.
RUST_SOURCE = """
use std::collections::{BTreeMap, HashMap};

fn commonest<T: Ord + std::hash::Hash + Clone + std::fmt::Debug>(items: Vec<T>) -> usize {
    let mut places: BTreeMap<T, Vec<usize>> = BTreeMap::new();
    for (at, item) in items.into_iter().enumerate() { places.entry(item).or_default().push(at); }
    let counts: HashMap<_, _> = places.iter().map(|(k, v)| (format!("{k:?}"), v.len())).collect();
    let mut sorted: Vec<_> = counts.into_iter().collect();
    sorted.sort_by_key(|entry| entry.1);
    sorted.last().map_or(0, |entry| entry.1)
}

#[no_mangle]
pub extern "C" fn count(n: u8) -> usize {
    commonest(vec![n, n]) + commonest(vec![n as i64]) + commonest(vec![n.to_string()])
}
"""
RUST_CHECK = """
import ctypes, importlib.util
assert ctypes.CDLL(importlib.util.find_spec("counts").origin).count(7) == 4
"""
PYBIND11_CHECK = "import counts; c = counts.Counter(); c.add(['a'] * 2); assert c.counts['a'] == 2"
PYBIND11 = {
    "pyproject.toml": PYPROJECT.format("pybind11"),
    "setup.py": TIMED + PYBIND11_SETUP,
    "counts.cc": PYBIND11_SOURCE,
}
RUST = {
    "pyproject.toml": PYPROJECT.format("setuptools-rust"),
    "setup.py": TIMED + RUST_SETUP,
    "Cargo.toml": MANIFEST,
    "counts.rs": RUST_SOURCE,
}
MODULES = {
    "pybind11": (PYBIND11, PYBIND11_CHECK, "C", "g++"),
    "Rust": (RUST, RUST_CHECK, "Rust", "cargo"),
}

PARTS = 40
MANY_SETUP = """
from glob import glob
from setuptools import Extension, setup
setup(name="many", version="1", ext_modules=[Extension("many", sorted(glob("*.cc")))])
"""
PART = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>

extern "C" int part%d(const char *text) {
    std::map<std::string, std::vector<int>> places;
    for (int at = 0; text[at]; at++) places[std::string(1, text[at])].push_back(at);
    for (auto &entry : places) std::sort(entry.second.rbegin(), entry.second.rend());
    return places.size() + %d;
}
"""
MANY_CHECK = """
import ctypes, importlib.util
assert ctypes.CDLL(importlib.util.find_spec("many").origin).part0(b"ab") == %d
"""


def build(root: Path, files: dict[str, str], check: str) -> float:
    """Write `files`, and give the whole time that `root` then takes to build."""
    root.mkdir(exist_ok=True)
    for name, text in files.items():
        (root / name).write_text(text)
    env = {"TIMING": f"{root}.txt", "CCACHE_DIR": f"{root}.ccache"}
    settings = replace(load_settings(root), env=env)
    start = time.perf_counter()
    environment = prepare(settings, root)
    whole = time.perf_counter() - start
    launch = environment.launch(["python3", "-c", check], cwd=root)
    Container(environment.image, settings).capture(launch).check_returncode()
    return whole


def fetch_tools(root: Path, files: dict[str, str]) -> None:
    """Build a project with no code, so that what is timed downloads no tool."""
    empty = "import setuptools; setuptools.setup(name='empty', py_modules=[], ext_modules=[])"
    build(root, {**files, "setup.py": empty}, "")


@contextmanager
def emulated(language: str, package: str) -> Iterator[None]:
    languages = tuple(dict.fromkeys(["C", language]))
    toolchain = Toolchain(languages, (), ("g++", "libpython3-dev", package))
    with (
        mock.patch.object(Toolchain, "for_project", return_value=toolchain),
        mock.patch.object(rust, "_cross"),
    ):
        yield


def compare(folder: Path, name: str, speedup: float) -> None:
    files, check, language, package = MODULES[name]

    def times(root: Path) -> tuple[float, float]:
        fetch_tools(root, files)
        whole = build(root, files, check)
        return float(Path(f"{root}.txt").read_text()), whole

    ours = times(folder / f"{name}-cross")
    with emulated(language, package):
        peer = times(folder / f"{name}-emulated")
    report(f"compile and link a {name} module", ours[0], peer[0], speedup=speedup)
    print(f"       with setuptools and the rest: {ours[1]:.3g} s against {peer[1]:.3g} s")


def rebuild(root: Path) -> None:
    files = {"setup.py": MANY_SETUP} | {f"part{n}.cc": PART % (n, 0) for n in range(PARTS)}
    fetch_tools(root, files)
    first = build(root, files, MANY_CHECK % 2)
    again = build(root, {"part0.cc": PART % (0, 5)}, MANY_CHECK % 7)
    report(f"rebuild after a one-line edit in {PARTS} C++ files", again, first, at_most=1 / 3)


def main(*names: str) -> None:
    """Arguments choose among pybind11, Rust and rebuild."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        jobs = {
            "pybind11": lambda: compare(folder, "pybind11", 6),
            "Rust": lambda: compare(folder, "Rust", 5),
            "rebuild": lambda: rebuild(folder / "many"),
        }
        for name in names or jobs:
            jobs[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
