"""Real cross builds, one for each language and backend."""

import textwrap

import pytest

from endian import HostError
from endian.qemu.environment.crossbuild.toolchain.dialect import Dialect
from tests.qemu.environment.crossbuild.projects import FIRST, edit_unseen, listing, pyproject
from tests.qemu.environment.packages import ELF, sdist, write

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

# `first()` is the first byte in memory of the 32-bit VALUE: 1 on s390x, 4 on the host.
MODULE = """
#include <Python.h>
#include "value.h"
static PyObject *first(PyObject *self, PyObject *unused) {
    uint32_t value = VALUE;
    return PyLong_FromLong(*(unsigned char *)&value);
}
static PyMethodDef methods[] = {{"first", first, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", NULL, -1, methods};
PyMODINIT_FUNC PyInit__ext(void) { return PyModule_Create(&module); }
"""
CYTHON = """
from libc.stdint cimport uint32_t
def first():
    cdef uint32_t value = 0x01020304
    return (<unsigned char *>&value)[0]
"""
SETUP = """
import sys
from setuptools import Extension, setup
assert sys.byteorder == open("order.txt").read()
extension = Extension("demo._ext", ["ext.c"])
setup(name="demo", version="1.0", packages=["demo"], ext_modules=[extension])
"""
C_PROJECT = {
    "setup.py": SETUP,
    "order.txt": "big",
    "ext.c": MODULE,
    "value.h": "#define VALUE 0x01020304\n",
    "demo/__init__.py": "label = 'old'\n",
}


def test_c_is_built_outside_the_tree_and_again_only_when_a_source_changes(tmp_path, guest, capfd):
    root = write(tmp_path / "my café", {**C_PROJECT, "demo/_ext.abi3.so": ELF})
    before = listing(root)
    assert guest(root, FIRST, cwd=root).out == "1"
    assert listing(root) == before
    assert "building demo for s390x" in capfd.readouterr().err

    write(root, {"demo/__init__.py": "label = 'new'\n", "test_new.py": "", "out.log": "text"})
    assert guest(root, "import demo; print(demo.label, demo.__file__)").out == (
        f"new {root}/demo/__init__.py"
    )
    assert "building demo" not in capfd.readouterr().err

    write(root, {"value.h": "#define VALUE 0x09020304\n"})
    assert guest(root, FIRST).out == "9"
    capfd.readouterr()
    write(root, {"value.h": C_PROJECT["value.h"]})
    assert guest(root, FIRST).out == "1"
    assert "building demo" not in capfd.readouterr().err

    # No pattern names this file as a source: the build was seen to read it.
    write(root, {"order.txt": "little"})
    with pytest.raises(HostError, match=r"(?s)demo cannot be built.*AssertionError"):
        guest(root, FIRST)
    assert guest(root, FIRST, twin=True).out == "4"


def test_a_dependency_is_built_from_its_source_release_with_pythons_own_flags(
    tmp_path, guest, links
):
    files = {name: text.replace("demo", "endian_demo") for name, text in C_PROJECT.items()}
    files["endian_demo/__init__.py"] = files.pop("demo/__init__.py")
    # From -O2 on, as in any real build, GCC fuses this multiplication and subtraction.
    files["ext.c"] += "double cross(double a, double b, double c, double d) {return a*b - c*d;}"
    sdist(links, "endian_demo", "1.0", files=files)
    root = write(tmp_path / "app", {"requirements.txt": "endian-demo\n"})
    code = FIRST.replace("demo", "endian_demo") + textwrap.dedent("""
        from ctypes import CDLL, c_double
        cross = CDLL(_ext.__file__).cross
        cross.restype = c_double
        print(cross(*map(c_double, (0.1, 0.7, 0.7, 0.1))) != 0)
    """)
    assert guest(root, code).out == "1\nTrue"


def test_cython_with_setuptools(tmp_path, guest):
    setup = """
        from Cython.Build import cythonize
        from Cython.Compiler import Options
        from setuptools import setup
        Options.docstrings = False
        setup(ext_modules=cythonize("src/demo/_ext.pyx", compiler_directives={"cdivision": True}))
    """
    files = {
        "pyproject.toml": pyproject("setuptools.build_meta", "setuptools", "Cython"),
        "setup.py": setup,
        "src/demo/__init__.py": "",
        "src/demo/_ext.pyx": CYTHON + 'def half(int n):\n    "Text."\n    return n // 2\n',
    }
    code = f"{FIRST}; print(_ext.half(-3), _ext.half.__doc__)"
    assert guest(write(tmp_path / "p", files), code).out == "1\n-1 None"


def test_meson_python_with_a_layout_of_its_own(tmp_path, guest):
    build = """
        project('demo', 'c', 'cython')
        assert(host_machine.endian() == 'big')
        python = import('python').find_installation(pure: false)
        python.install_sources('lib/__init__.py', subdir: 'demo')
        python.extension_module('_ext', 'lib/_ext.pyx', install: true, subdir: 'demo')
    """
    files = {
        "pyproject.toml": pyproject("mesonpy", "meson-python", "Cython"),
        "meson.build": build,
        "lib/__init__.py": "",
        "lib/_ext.pyx": CYTHON,
    }
    assert guest(write(tmp_path / "p", files), FIRST).out == "1"


def test_cpp_with_scikit_build_core_and_a_library_for_ctypes(tmp_path, guest):
    build = """
        cmake_minimum_required(VERSION 3.20)
        project(demo LANGUAGES CXX)
        if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL s390x)
          message(FATAL_ERROR "the processor is ${CMAKE_SYSTEM_PROCESSOR}")
        endif()
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        python_add_library(_ext MODULE WITH_SOABI ext.cc)
        add_library(plain SHARED plain.cc)
        install(TARGETS _ext plain DESTINATION demo)
    """
    load = "import ctypes, os\nplain = ctypes.CDLL(os.path.dirname(__file__) + '/libplain.so')\n"
    files = {
        "pyproject.toml": pyproject("scikit_build_core.build", "scikit-build-core"),
        "CMakeLists.txt": build,
        "ext.cc": MODULE,
        "plain.cc": 'extern "C" int two(int n) { delete new int; return n / 21; }',
        "value.h": C_PROJECT["value.h"],
        "demo/__init__.py": load,
        "demo/libplain.so": ELF,
    }
    root = write(tmp_path / "p", files)
    code = f"{FIRST}; import demo; print(demo.plain.two(42))"
    assert guest(root, code, cwd=root).out == "1\n2"


def test_c_that_the_hosts_compiler_accepts_and_rebuilds_through_ccache(
    tmp_path, guest, monkeypatch
):
    monkeypatch.setattr(Dialect, "of_host", lambda: Dialect("gnu17", "gnu++17", lenient=True))
    old = """
        typedef enum { false, true } bool;  /* Keywords in C23. */
        int *pointer(long *wide) { int unused; return wide; }  /* An error from GCC 14. */
        #ifdef __OPTIMIZE__
        #error The CFLAGS of the settings were overruled.
        #endif
    """
    setup = """
        from setuptools import Extension, setup
        flags = {"include_dirs": ["first", "second"], "extra_compile_args": ["-Wall", "-Werror"]}
        extension = Extension("demo._ext", ["ext.c", "old.c", "older.cc"], **flags)
        setup(name="demo", version="1.0", packages=["demo"], ext_modules=[extension])
    """
    files = {
        "setup.py": setup,
        "ext.c": MODULE,
        "old.c": old,
        "older.cc": "int concept, requires;  // Keywords in C++20.",
        "first/other.h": "",
        "second/value.h": C_PROJECT["value.h"],
        "demo/__init__.py": "",
    }
    root, log = write(tmp_path / "p", files), tmp_path / "ccache.log"
    env = {"CCACHE_STATSLOG": str(log), "CCACHE_DIR": str(tmp_path / "ccache"), "CFLAGS": "-O0"}
    assert guest(root, FIRST, env=env).out == "1"
    log.unlink()
    edit_unseen(root / "second/value.h", "0x01", "0x07")
    assert guest(root, FIRST, env=env).out == "7"
    assert log.read_text().split().count("preprocessed_cache_hit") == 2
    write(root, {"first/value.h": "#define VALUE 0x08020304\n"})
    assert guest(root, FIRST, env=env).out == "8"
    # The last build took this file's object from ccache.
    edit_unseen(root / "old.c", "int unused;", "int unused ")
    with pytest.raises(HostError, match=r"(?s)the guest has GCC \d+.*old\.c:3") as failure:
        guest(root, FIRST, env=env)
    assert "-dev package" not in str(failure.value)


def test_fortran_with_f2py_and_meson(tmp_path, guest):
    build = """
        project('demo', 'c', 'fortran')
        python = import('python').find_installation(pure: false)
        code = 'import numpy.f2py; print(numpy.get_include(), numpy.f2py.get_include())'
        folders = run_command(python, '-c', code, check: true).stdout().split()
        wrapper = custom_target(input: 'first.f90', output: '_extmodule.c',
            command: [python, '-m', 'numpy.f2py', '@INPUT@', '-m', '_ext', '--lower'])
        python.extension_module('_ext', 'first.f90', wrapper, folders[1] / 'fortranobject.c',
            include_directories: include_directories(folders), install: true, subdir: 'demo')
        python.install_sources('demo/__init__.py', subdir: 'demo')
    """
    source = """
        subroutine first(byte)
            integer, intent(out) :: byte
            character(10) :: text
            write (text, '(i10)') transfer(16909060, 0_1)  ! 0x01020304, through libgfortran.
            read (text, *) byte
        end subroutine
    """
    files = {
        "pyproject.toml": pyproject(
            "mesonpy", "meson-python", "numpy", more='dependencies = ["numpy"]'
        ),
        "meson.build": build,
        "first.f90": source,
        "demo/__init__.py": "",
    }
    assert guest(write(tmp_path / "p", files), FIRST).out == "1"
