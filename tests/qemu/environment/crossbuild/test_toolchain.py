"""Which rows a project gets, the host's dialect, and advice. Nothing here starts a container."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from endian.qemu.debian.suites import BUILD_LIBRARIES, BUILD_TOOLS
from endian.qemu.environment.crossbuild.toolchain import Toolchain, runtime_libraries
from endian.qemu.environment.crossbuild.toolchain.advice import explain
from endian.qemu.environment.crossbuild.toolchain.dialect import Dialect
from endian.qemu.environment.crossbuild.toolchain.table import ACCELERATORS, LANGUAGES
from endian.qemu.environment.crossbuild.toolchain.workbench import Workbench
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.environment.survey.metadata import read_project
from tests.qemu.environment.packages import TARGET, write


@pytest.mark.parametrize(
    ("files", "languages"),
    [
        ({"setup.py": "# cargo", "fuzz/Cargo.toml": "", "tests/old.f": ""}, "C"),
        ({"pyproject.toml": "build-system.requires = ['setuptools_rust']"}, "C Rust"),
        ({"setup.py": "run(['cargo', 'build'])", "native/Cargo.toml": ""}, "C Rust"),
        ({"meson.build": "project(\n  'a',\n  ['c', 'fortran'],\n)"}, "C Fortran"),
        ({"meson.build": "project('a', 'c')", "src/solver.F90": ""}, "C Fortran"),
    ],
)
def test_a_project_gets_only_the_rows_that_it_needs(tmp_path, files, languages):
    project = read_project(write(tmp_path, files))
    toolchain = Toolchain.for_project(project, TARGET, PackagePlan())
    assert toolchain.languages == tuple(languages.split())
    assert ("cargo" in toolchain.tools) == ("Rust" in languages)
    assert runtime_libraries(project) == ["libgfortran5"] * ("Fortran" in languages)


def test_a_compiler_that_a_build_asks_for_is_the_cross_one(tmp_path):
    tools = Toolchain.for_project(
        read_project(tmp_path), TARGET, PackagePlan(), ["gfortran", "make"]
    ).tools
    assert {"gfortran", "gfortran-s390x-linux-gnu", "make"}.difference(tools) == {"gfortran"}


def test_a_lock_holds_every_row():
    for row in LANGUAGES.values():
        assert set(BUILD_TOOLS).issuperset([*row.tools, *ACCELERATORS])
        assert set(BUILD_LIBRARIES).issuperset([*row.libraries, *row.runtime])


@pytest.mark.parametrize(
    ("macros", "flags"),
    [
        ("__GNUC__ 9,__STDC_VERSION__ 201710L", "-std=gnu17 -fpermissive -fcommon"),
        ("__GNUC__ 12,__STDC_VERSION__ 201710L", "-std=gnu17 -fpermissive"),
        ("__GNUC__ 15,__STDC_VERSION__ 202311L", "-std=gnu2x"),
        ("__GNUC__ 4,__clang_major__ 18,__STDC_VERSION__ 201710L", "-std=gnu17"),
    ],
)
def test_the_dialect_is_the_hosts(tmp_path, monkeypatch, macros, flags):
    lines = "".join(f"echo '#define {macro}'\n" for macro in macros.split(","))
    monkeypatch.setenv("CC", f"/bin/sh '{write(tmp_path, {'cc': lines}) / 'cc'}'")
    monkeypatch.setenv("CXX", os.devnull)
    assert Dialect.of_host().c_flags(16) == flags
    assert "-fpermissive" not in Dialect.of_host().c_flags(12)


def test_a_host_with_no_compiler_gets_the_most_lenient_dialect(monkeypatch):
    monkeypatch.setenv("CC", os.devnull)
    monkeypatch.setenv("CXX", os.devnull)
    assert Dialect.of_host().c_flags(16) == "-std=gnu17 -fpermissive"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "package `a v1.0.0` cannot be built because it requires rustc 1.70 or newer",
            "the crate a v1.0.0 needs Rust 1.70, and the forky image has Rust 1.63.0",
        ),
        ("feature `edition2024` is required", "seems to need a newer Rust"),
        ("error[E0554]: `#![feature]` may not be used", "nightly"),
        ("a.c:4:16: error: cannot use keyword 'false'", "GCC 16.1.0 and Python 3.14"),
    ],
)
def test_advice_follows_the_output(tmp_path, output, expected):
    versions = {"rustc": "1.63.0+dfsg1-2", "gcc-s390x-linux-gnu": "4:16.1.0-3"}
    bench = Workbench(None, TARGET, SimpleNamespace(host_packages=versions), tmp_path, tmp_path)
    said = " ".join(explain(output.encode(), bench))
    assert expected in said


def test_a_twins_compiler_has_debians_name_for_the_cpu(tmp_path):
    bench = Workbench(None, replace(TARGET, architecture="arm64"), None, tmp_path, tmp_path)
    assert bench.program("gcc") == "/usr/bin/aarch64-linux-gnu-gcc"
