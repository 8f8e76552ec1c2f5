"""Traces of compiled code, for real. Each faulty line ends with the name of its test."""

import re
import sys

import pytest

from tests.qemu.engine.projects import Project

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

LIBRARY = r"""
#include <endian.h>
#include <stdint.h>
#include <string.h>
static int is_little_endian(void) { int one = 1; return *(char *)&one; }
uint32_t portable(const unsigned char *p) {
    uint32_t word;
    memcpy(&word, p, 4);
    if (!is_little_endian())
        word = __builtin_bswap32(word);
    return word + (le16toh(*(const uint16_t *)(p + 2)) + be32toh(*(const uint32_t *)p)) * 0;
}
uint32_t cast(const unsigned char *p) {
    uint32_t sum = portable(p);
    sum += *(const uint32_t *)(p + 4); // cast
    return sum + portable(p);
}
static uint16_t get16(const unsigned char *p) {
    uint16_t n;
    memcpy(&n, p, 2); // helper
    return n;
}
uint32_t helper(const unsigned char *p) { return 3 * get16(p); }
void narrow(unsigned char *out, uint32_t value) {
    memcpy(out, &value, 3); // narrow
}
int union_(uint32_t value) {
    union { uint32_t word; unsigned char bytes[4]; } both;
    both.word = value;
    return both.bytes[0]; // union_
}
void writer(unsigned char *out, uint32_t value) {
    *(uint32_t *)out = value; // writer
}
int crash(const unsigned char *p) {
    static volatile int table[512];
    long index = *(const uint32_t *)p; // crash
    return table[index * 64];
}
int plain_char(int n) {
    char digit = n > 9 ? -1 : n;
    return digit == -1; // plain_char
}
double fused(double a, double b, double c) {
    double difference = a * b - c; // fused
    return difference;
}
"""
PROGRAM = r"""
#include <cstdint>
#include <cstring>
#include <string>
typedef unsigned char byte;
extern "C" {
uint32_t portable(const byte *), cast(const byte *), helper(const byte *);
void narrow(byte *, uint32_t), writer(byte *, uint32_t);
int union_(uint32_t), crash(const byte *), plain_char(int);
double fused(double, double, double);
}
int main(int, char **words) {
    std::string name = words[1];
    byte data[] = {1, 2, 3, 4, 5, 0, 0, 0}, out[4] = {};
    if (portable(data) != 0x04030201) return 2;
    if (name == "cast") return cast(data) != 0x08060407;
    if (name == "helper") return helper(data) != 3 * 0x201;
    if (name == "narrow") return narrow(out, 0x030201), memcmp(out, data, 3) != 0;
    if (name == "union_") return union_(0x1234) != 0x34;
    if (name == "writer") return writer(out, 77777), portable(out) != 77777;
    if (name == "crash") return crash(data + 4);
    if (name == "plain_char") return !plain_char(10);
    return fused(0.1, 0.7, 0.1 * 0.7) != 0;
}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.10)
project(k C CXX)
add_compile_options(-O2)
enable_testing()
add_library(wire SHARED wire.c)
add_executable(check check.cc)
target_link_libraries(check wire)
foreach(name cast helper narrow union_ writer crash plain_char fused)
  add_test(NAME ${name} COMMAND check ${name})
endforeach()
"""


def test_each_kind_of_fault_is_named_and_portable_code_is_not(tmp_path):
    project = Project(tmp_path / "my projé")
    (project.folder / "pytest.ini").unlink()
    for name, text in {"wire.c": LIBRARY, "check.cc": PROGRAM, "CMakeLists.txt": CMAKE}.items():
        (project.folder / name).write_text(text)
    command = (sys.executable, "-P", "-m", "endian", "test")
    project.run("--junitxml=junit.xml", "--endian-diagnose=all", command=command)
    found = {name.split()[0]: case.find("failure").text for name, case in project.junit().items()}

    assert len(found) == 8
    for name, text in found.items():
        assert re.search(rf"first differs at wire.c:\d+, in \w+: .* // {name}\n", text)
    for name in ("cast", "helper", "narrow", "union_", "crash"):
        assert "probably" not in found[name]
    assert "same bytes 01 02, read at wire.c:21; 0x201 on " in found["helper"]
    assert re.search(r"crashes at wire.c:38, in crash: .*\n +called from check.cc:", found["crash"])
    assert "the test passes with -fsigned-char" in found["plain_char"]
    assert "the plain char at wire.c:41" in found["plain_char"]
    assert "the test passes with -ffp-contract=off" in found["fused"]
