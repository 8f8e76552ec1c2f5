"""Which rows a project gets, the host's dialect, and advice. Nothing here starts a container."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from endian.qemu.debian.suites import BASE_PACKAGES, BUILD_LIBRARIES, BUILD_TOOLS
from endian.qemu.environment import build_tools
from endian.qemu.environment.crossbuild.error_excerpt import excerpt
from endian.qemu.environment.crossbuild.inputs import portable_flags
from endian.qemu.environment.crossbuild.toolchain import Toolchain, rebuilds, runtime_libraries
from endian.qemu.environment.crossbuild.toolchain.advice import explain
from endian.qemu.environment.crossbuild.toolchain.build_script import with_s390x_cfg
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext
from endian.qemu.environment.crossbuild.toolchain.dialect import Dialect
from endian.qemu.environment.crossbuild.toolchain.table import ACCELERATORS, LANGUAGES
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.resolve.plan import PackagePlan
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
        (
            "error: the configured Python interpreter version (3.14) is newer than PyO3's "
            "maximum supported version (3.13)",
            'it does not support Python 3.14 Choose another with python = "3.N"',
        ),
        ("error[E0554]: `#![feature]` may not be used", "nightly"),
        ("a.c:4:16: error: cannot use keyword 'false'", "GCC 16.1.0 and Python 3.14"),
    ],
)
def test_advice_follows_the_output(tmp_path, output, expected):
    versions = {"rustc": "1.63.0+dfsg1-2", "gcc-s390x-linux-gnu": "4:16.1.0-3"}
    context = BuildContext(
        None, TARGET, SimpleNamespace(host_packages=versions), tmp_path, tmp_path
    )
    said = " ".join(explain(output.encode(), context))
    assert expected in said


def test_a_twins_compiler_has_debians_name_for_the_cpu(tmp_path):
    context = BuildContext(None, replace(TARGET, architecture="arm64"), None, tmp_path, tmp_path)
    assert context.program("gcc") == "/usr/bin/aarch64-linux-gnu-gcc"


@pytest.mark.endian("little")
def test_only_the_conditions_of_a_build_script_are_answered_for_s390x():
    script = rb"""fn main() {
        let mut target_arch = "arm64".into(); let quote = '"'; // cfg(target_arch = "x86")
        /* /* nested */ cfg(target_arch = "x86") */ println!("cfg(target_arch = \"x86\")");
        let text = r#"cfg!(target_endian = "big")"#;
        #[cfg(any(unix, not(%s)))] println!("{}", cfg!(%s));
        target_arch = "arm64".into();
    }"""
    asking = script % (b'target_endian="big"', b'target_arch = "x86_64"')
    assert with_s390x_cfg(asking) == script % (b"all()", b"any()")


@pytest.mark.parametrize(
    ("before", "error"),
    [
        (
            "error: failed to run custom build command\n" + "  cargo:rustc-cfg=a\n" * 50,
            "  error: why",
        ),
        ("error: a probe failed, as it may\n" + "compiling\n" * 50, "a.c:3:1: error: why"),
        ("  File 'setup.py'\n" * 50, "ValueError: why"),
    ],
)
def test_the_excerpt_of_a_failed_build_has_the_real_error(before, error):
    after = "" if "Value" in error else "note\n" * 50
    assert error in excerpt(f"{before}{error}\n{after}".encode())


def test_the_users_portable_flags_are_kept(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-march=native -O3 -isystem /opt/include -ffp-contract=off -DX=1")
    monkeypatch.setenv("CXXFLAGS", "-mavx2")
    flags = portable_flags()
    assert (flags["CFLAGS"], "CXXFLAGS" in flags) == ("-O3 -ffp-contract=off -DX=1", False)


def test_locks_hold_the_tools_of_compiled_suites_and_their_traces():
    for for_host, for_guest in build_tools._TOOLS.values():
        assert {*BUILD_TOOLS, *BASE_PACKAGES}.issuperset(for_host)
        assert set(BUILD_LIBRARIES).issuperset(for_guest)
    assert set(BUILD_TOOLS).issuperset(["llvm", *rebuilds.packages(rebuilds.TRACED, ["C"])])
