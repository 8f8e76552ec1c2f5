"""A C++ extension built by the cross compiler, and by s390x's own compiler under emulation."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.harness import report
from endian.qemu.container import Container
from endian.qemu.project import prepare
from endian.qemu.project.build.toolchain import Toolchain
from endian.qemu.settings import load_settings

PYPROJECT = """
[build-system]
requires = ["setuptools", "pybind11"]
build-backend = "setuptools.build_meta"
"""
# The backend's own time is the same on both sides, so the compiler's is noted apart.
SETUP = """
import os, time
from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup
from setuptools.command.build_ext import build_ext

class timed(build_ext):
    def build_extension(self, extension):
        start = time.perf_counter()
        super().build_extension(extension)
        with open(os.environ["TIMING"], "w") as file:
            print(time.perf_counter() - start, file=file)

extension = Pybind11Extension("counts", ["counts.cc"])
setup(name="counts", version="1", ext_modules=[extension], cmdclass={"build_ext": timed})
"""
SOURCE = """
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
CHECK = "import counts; c = counts.Counter(); c.add(['a', 'a']); assert c.counts == {'a': 2}"


def build(root: Path) -> tuple[float, float]:
    """The compiler's time and the whole build's, with every tool already in the cache."""
    timing = root.with_suffix(".txt")
    root.mkdir()
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "setup.py").write_text(SETUP)
    settings = replace(load_settings(root), env={"TIMING": str(timing)})
    for source in ("", SOURCE):
        (root / "counts.cc").write_text(source)
        start = time.perf_counter()
        environment = prepare(settings, root)
    whole = time.perf_counter() - start
    check = environment.launch(["python3", "-c", CHECK], cwd=root)
    Container(environment.image, settings).capture(check).check_returncode()
    return float(timing.read_text()), whole


def main() -> None:
    def guests_own(project, target, packages):
        return Toolchain(target, (), ("g++", "libpython3-dev"))

    with tempfile.TemporaryDirectory() as folder:
        ours = build(Path(folder, "cross"))
        with mock.patch.object(Toolchain, "for_project", guests_own):
            emulated = build(Path(folder, "emulated"))
    report("compile and link a pybind11 module", ours[0], emulated[0], speedup=6)
    print(f"       with setuptools and the rest: {ours[1]:.3g} s against {emulated[1]:.3g} s")


if __name__ == "__main__":
    main()
