"""Traces of compiled code, for real. Each faulty line ends with the name of its test."""

import re
import subprocess
import sys

import pytest

from tests.qemu.engine.projects import AUTOLOAD, Project, bare_environment
from tests.qemu.environment.packages import write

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
#ifdef __x86_64__
#include <cpuid.h>
#endif
uint32_t dispatched(const unsigned char *p) {
#ifdef __x86_64__
    unsigned a, b, c, d;
    if (__get_cpuid(1, &a, &b, &c, &d) && d & bit_SSE2) return p[0] | p[1] << 8;
#endif
    return *(const uint16_t *)p; // dispatched
}
"""
PROGRAM = r"""
#include <cstdint>
#include <cstring>
#include <string>
typedef unsigned char byte;
extern "C" {
uint32_t portable(const byte *), cast(const byte *), helper(const byte *);
uint32_t dispatched(const byte *);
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
    if (name == "dispatched") return dispatched(data) != 0x201;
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
foreach(name cast helper narrow union_ writer crash plain_char fused dispatched)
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

    assert len(found) == 9
    for name, text in found.items():
        assert re.search(rf"first differs at wire.c:\d+, in \w+: .* // {name}\n", text)
    for name in ("cast", "helper", "narrow", "union_", "crash"):
        assert "probably" not in found[name]
    assert "same bytes 01 02, read at wire.c:21; 0x201 on " in found["helper"]
    assert re.search(r"crashes at wire.c:38, in crash: .*\n +called from check.cc:", found["crash"])
    assert "the test passes with -fsigned-char" in found["plain_char"]
    assert "the plain char at wire.c:41" in found["plain_char"]
    assert "the test passes with -ffp-contract=off" in found["fused"]


EXTENSION = r"""#include <Python.h>
#include <structmember.h>
uint32_t unused(const unsigned char *key) { uint32_t word; memcpy(&word, key, 4); return word % 7; }
typedef struct { PyObject_HEAD long size; } Box;
static PyObject *compare(PyObject *a, PyObject *b, int how) { Py_RETURN_NOTIMPLEMENTED; }
static int init(PyObject *self, PyObject *a, PyObject *k) { ((Box *)self)->size = 5; return 0; }
static PyMemberDef members[] = {
    {"size", T_INT, offsetof(Box, size), READONLY},
    {NULL}};
static PyTypeObject type = {PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "parts.Box",
    .tp_basicsize = sizeof(Box), .tp_new = PyType_GenericNew, .tp_init = init,
    .tp_members = members, .tp_richcompare = compare};
static char digit_of(int letter) { return letter >= '0' && letter <= '9' ? letter - '0' : -1; }
static PyObject *is_digit(PyObject *self, PyObject *letter) {
    return PyBool_FromLong(digit_of(PyLong_AsLong(letter)) != -1);
}
static PyObject *cross(PyObject *self, PyObject *args) {
    double ax, ay, bx, by;
    if (!PyArg_ParseTuple(args, "dddd", &ax, &ay, &bx, &by)) return NULL;
    return PyFloat_FromDouble(ax * by - ay * bx);
}
static PyObject *half(PyObject *self, PyObject *number) {
    char bytes[2];
    PyFloat_Pack2(PyFloat_AsDouble(number), bytes, PY_BIG_ENDIAN);
    return PyByteArray_FromStringAndSize(bytes, 2);
}
static PyMethodDef methods[] = {
    {"is_digit", is_digit, METH_O}, {"cross", cross, METH_VARARGS}, {"half", half, METH_O}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "parts", NULL, -1, methods};
PyMODINIT_FUNC PyInit_parts(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddType(made, &type);
    /* Some extensions give their package's name as that of a function's module. */
    PyObject *package = PyUnicode_FromString("package");
    PyModule_AddObject(made, "half", PyCFunction_NewEx(&methods[2], NULL, package));
    return made;
}
"""
C_AND_CYTHON = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools", "cython"]',
    "setup.py": """
        from setuptools import Extension, setup
        modules = [Extension("parts", ["parts.c"]), Extension("loads", ["loads.pyx"])]
        setup(name="parts", py_modules=[], ext_modules=modules)
    """,
    "parts.c": EXTENSION,
    "loads.pyx": """\
        def length(bytes header):
            cdef const char *start = header
            cdef unsigned int found = (<const unsigned int *>start)[0]
            return found
    """,
    "test_it.py": r"""
        import loads, parts
        def test_member(): assert parts.Box().size == 5
        def test_member_of_a_variable():
            box = parts.Box()
            assert box.size == 5
        def test_char(): assert not parts.is_digit(97)
        def test_fused(): assert parts.cross(0.1, 0.7, 0.1, 0.7) == 0
        def test_half(): assert parts.half(1.0) == b"\x3c\0"
        def test_cython(): assert loads.length(b"\5\0\0\0") == 5
    """,
}


def test_extensions_in_c_and_cython(tmp_path):
    project = Project(write(tmp_path, C_AND_CYTHON))
    bare_environment(tmp_path / ".venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / ".venv/bin/python", "install", "-q"]
    subprocess.run([*pip, tmp_path], check=True)
    command = (sys.executable, "-P", "-m", "endian", "test", "--python", ".venv")
    project.run("--junitxml=junit.xml", "--endian-diagnose=all", command=command, env=AUTOLOAD)
    found = {
        name.split()[0]: case.find("failure").text
        for name, case in project.junit().items()
        if name.endswith("[s390x]")
    }

    # Python itself reads the member, so the trace cannot see it. Code that did not run is left out.
    for member in found["test_member"], found["test_member_of_a_variable"]:
        assert re.search(r"probably first differs at test_it.py(.*\n)+ +parts.c:8: ", member)
        assert "parts.c:3" not in member and "__eq__" not in member
    assert "the test passes with -fsigned-char" in found["test_char"]
    assert "the plain char at parts.c:13" in found["test_char"]
    assert "first differs at parts.c:20, in cross" in found["test_fused"]
    assert "the test passes with -ffp-contract=off" in found["test_fused"]
    assert "first differs at parts.c:24, in half" in found["test_half"]
    assert "first differs at loads.pyx:3, in length" in found["test_cython"]
