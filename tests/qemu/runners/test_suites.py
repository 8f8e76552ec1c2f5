"""One small project for each runner, for real."""

import os
import sys

import pytest

from tests.qemu.engine.projects import Project

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

ENDIAN = (sys.executable, "-P", "-m", "endian")
# Another test traces C.
VERDICTS = "--endian-diagnose=verdicts"
WIRE = r"""
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    unsigned n;
    memcpy(&n, "\1\0\0\0", 4);
    if (count == 1) {
        printf("wire.c:8: expected 1, got %u\n", n);
        return n != 1;
    }
    /* This passes only if no earlier run has left its file. */
    return !fopen(words[1], "wx");
}
"""
CMAKE = """
cmake_minimum_required(VERSION 2.8)
cmake_policy(SET CMP0026 OLD)
project(wire C)
option(WIRE_TESTS "Build the tests" OFF)
include(CheckCSourceRuns)
check_c_source_runs("int main() { return 0; }" RUNS)
if(NOT RUNS OR CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "this is no native build")
endif()
add_executable(wire EXCLUDE_FROM_ALL wire.c)
if(WIRE_TESTS)
  enable_testing()
  add_test(NAME early COMMAND true)
  add_test(NAME wire::loads+ COMMAND wire)
  add_test(NAME slow COMMAND sleep 0.3)
  set_tests_properties(slow PROPERTIES TIMEOUT 0.2)
  add_test(NAME script COMMAND sh -c [["$0" made && "$0" "$1/made"]] $<TARGET_FILE:wire>
           ${CMAKE_SOURCE_DIR})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL s390x)
    add_test(NAME only_there COMMAND true)
  endif()
endif()
"""
MESON = """
project('wire', 'c')
wire = executable('wire', 'wire.c')
test('loads', wire, suite: 'unit')
test('loads', find_program('true'), suite: 'other')
add_test_setup('usual', is_default: true)
test('writes', wire, args: ['made'])
"""
RUST = """
/// ```
/// assert_eq!(wire::load([0, 1, 0, 0]), 256);
/// ```
pub fn load(bytes: [u8; 4]) -> u32 { u32::from_ne_bytes(bytes) }

#[test]
fn loads() { assert_eq!(load([1, 0, 0, 0]), 1); }
#[test]
fn stops() { if load([1, 0, 0, 0]) != 1 { std::process::abort() } }
#[test]
fn stops_not() { assert_eq!(env!("ONE"), format!("{:?}", 1u16.to_ne_bytes())) }
"""
BUILD_SCRIPT = 'fn main() { println!("cargo:rustc-env=ONE={:?}", 1u16.to_ne_bytes()) }'


def project(folder, files):
    found = Project(folder / "my projé")
    (found.folder / "pytest.ini").unlink()
    for name, text in files.items():
        (found.folder / name).parent.mkdir(exist_ok=True)
        (found.folder / name).write_text(text)
    return found


def test_ctest(tmp_path):
    wire = project(tmp_path, {"CMakeLists.txt": CMAKE, "wire.c": WIRE})
    result = wire.run("test", command=ENDIAN)
    assert result.returncode == 5 and 'configure-args = ["-DWIRE_TESTS=ON"]' in result.stdout

    (wire.folder / "endian.toml").write_text('configure-args = ["-DWIRE_TESTS=ON"]')
    result = wire.run("test", "--junitxml=junit.xml", "-E", "early", VERDICTS, command=ENDIAN)
    assert result.returncode == 1 and "runner: ctest" in result.stdout
    assert wire.verdicts() == {"loads+ [s390x]": "s390x only"}
    assert "s390x:  1 failed, 3 passed" in result.stdout
    assert "16777216, in the message, is 1 with its 4 bytes reversed" in result.stdout

    # The edit keeps the file's size and time.
    source, before = wire.folder / "wire.c", (wire.folder / "wire.c").stat()
    source.write_text(WIRE.replace("n != 1", "n == 0"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    result = wire.run("test", "-E", "only", command=ENDIAN)
    assert result.returncode == 0 and "s390x:  4 passed" in result.stdout
    names = sorted(path.name for path in wire.folder.iterdir())
    assert names == ["CMakeLists.txt", "endian.toml", "junit.xml", "wire.c"]

    result = wire.run("run", "sh", "-c", "make wire && ./wire", command=ENDIAN)
    assert result.returncode == 0 and "got 16777216" in result.stdout


def test_meson_with_a_baseline(tmp_path):
    wire = project(tmp_path, {"meson.build": MESON, "wire.c": WIRE})
    arguments = ("--endian-baseline=known.txt", "--endian-baseline-update")
    result = wire.run("test", *arguments, command=ENDIAN)
    assert result.returncode == 0 and "2 passed, 1 xfailed" in result.stdout
    assert (wire.folder / "known.txt").read_text().endswith("\nunit - wire:loads => failure\n")


def test_cargo(tmp_path):
    manifest = '[package]\nname = "wire"\nversion = "0.1.0"\nedition = "2021"\n'
    wire = project(tmp_path, {"Cargo.toml": manifest, "src/lib.rs": RUST, "build.rs": BUILD_SCRIPT})
    result = wire.run("test", "-q", "--color=always", "--junitxml=junit.xml", command=ENDIAN)
    assert result.returncode == 1 and "s390x:  3 failed, 1 passed" in result.stdout
    assert list(wire.verdicts().values()) == ["s390x only"] * 3
    assert "loads: 16777216 is 1 with its 4 bytes reversed" in result.stdout
    assert "stops: crashed (SIGABRT)" in result.stdout
    assert "first differs at src/lib.rs:5, in load: " in result.stdout
    assert "s390x crashes at src/lib.rs:10, in stops" in result.stdout
    assert not (wire.folder / "target").exists() and not (wire.folder / "Cargo.lock").exists()
