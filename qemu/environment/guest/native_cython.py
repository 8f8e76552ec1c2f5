"""Runs Cython on the host CPU's Python. This file is copied beside the build's tools.

Cython is a Python program, and ten times slower under emulation. The C that it writes is the same
on every CPU, but for the compile-time name UNAME_MACHINE.
"""

import importlib
import os
import pickle
import platform
import subprocess
import sys
from types import SimpleNamespace
from typing import Any

PYTHON = "ENDIAN_NATIVE_PYTHON"
MACHINE = "ENDIAN_TARGET_MACHINE"


def delegate() -> None:
    """Make the guest's `cythonize` send each file to the host's Python."""
    main: Any = importlib.import_module("Cython.Compiler.Main")
    emulated = main.compile_single

    def compile_single(*arguments: Any, **keywords: Any) -> Any:
        # A setup.py configures Cython through this module's variables too.
        options = vars(importlib.import_module("Cython.Compiler.Options"))
        plain = (bool, int, str, list, type(None))
        settings = {k: v for k, v in options.items() if isinstance(v, plain) and k[0] != "_"}
        settings["_directive_defaults"] = options["_directive_defaults"]
        try:
            job = pickle.dumps((sys.path, settings, arguments, keywords))
        except (pickle.PicklingError, TypeError, AttributeError):
            return emulated(*arguments, **keywords)
        command = [os.environ[PYTHON], "-P", "-c", f"import {__name__} as m; m.serve()"]
        if subprocess.run(command, input=job, check=False).returncode:
            # Only the real call gives the caller the errors in the form that it expects.
            return emulated(*arguments, **keywords)
        return SimpleNamespace(num_errors=0)

    main.compile_single = compile_single


def serve() -> None:
    """Compile the file that `delegate` sends. This runs on the host's Python."""
    main = _load_cython()
    sys.path[:], settings, arguments, keywords = pickle.load(sys.stdin.buffer)
    vars(importlib.import_module("Cython.Compiler.Options")).update(settings)
    sys.exit(bool(main.compile_single(*arguments, **keywords).num_errors))


def command_line() -> None:
    """Run the `cython` command, which Meson and CMake call, on the host's Python."""
    _load_cython().main(command_line=1)


def _load_cython() -> Any:
    there = platform.uname()._replace(machine=os.environ[MACHINE])
    vars(platform)["uname"] = lambda: there
    return importlib.import_module("Cython.Compiler.Main")
