"""A small compiled project, random edits to it, and what a build from nothing makes of it."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.qemu.environment.packages import write

# A backend of its own, since setuptools takes seconds to import under emulation.
BACKEND = """
import glob, os, subprocess, sysconfig, zipfile

def build_wheel(folder, *settings):
    values = dict(
        SCRIPT={}, DATA=open("table.dat").read(), VARIABLE=os.environ.get("EDITED_ONE", 0),
        SHELL=subprocess.check_output(["sh", "value.sh"], text=True),
        PARTS=sum(int(open(name).read()) for name in glob.glob("parts/*.part")),
    )
    flags = [f"-D{{name}}={{int(value)}}" for name, value in values.items()]
    flags += ["-Ifirst", "-Isecond", "-I" + sysconfig.get_path("include")]
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "ext.c", "-o", "ext.so"], check=True)
    with zipfile.ZipFile(folder + "/edited-1-py3-none-any.whl", "w") as wheel:
        wheel.write("ext.so", "edited/_ext.so")
        wheel.write("edited/__init__.py")
        wheel.writestr("edited-1.dist-info/METADATA", "Name: edited\\nVersion: 1\\n")
        wheel.writestr("edited-1.dist-info/WHEEL", "Wheel-Version: 1.0\\n")
        wheel.writestr("edited-1.dist-info/RECORD", "")
"""
MODULE = """
#include <Python.h>
#include <value.h>
#include "../core/wire.h"
static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_ext", NULL, -1}};
PyMODINIT_FUNC PyInit__ext(void) {{
    PyObject *made = PyModule_Create(&module);
    PyModule_AddObject(made, "values", Py_BuildValue(
        "iiiiiiii", {}, HEADER, OUTSIDE, SCRIPT, DATA, VARIABLE, SHELL, PARTS));
    return made;
}}
"""
PYPROJECT = """
project = {name = "edited", version = "1"}
build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
"""
# Each takes one digit, so that an edit keeps the file's size.
FILES = {
    "ext.c": MODULE,
    "backend.py": BACKEND,
    "second/value.h": "#define HEADER {}\n",
    "../core/wire.h": "#define OUTSIDE {}\n",
    "table.dat": "{}",
    "value.sh": "echo $(( ${{EDITED_TWO:-0}} + {} ))\n",
    "edited/__init__.py": "from edited._ext import values\nanswer = (*values, {})\n",
}
# These come and go. The header hides the other of its name.
OPTIONAL = {"first/value.h": "#define HEADER 1{}\n", "parts/a.part": "{}", "parts/b.part": "{}"}
VARIABLES = ("EDITED_ONE", "EDITED_TWO")
QUESTION = "import edited; print(edited.answer)"


class EditedProject:
    def __init__(self, folder, monkeypatch, seed, variables=True):
        self.root = write(folder / "python", {"pyproject.toml": PYPROJECT})
        self.random = random.Random(seed)
        self._monkeypatch = monkeypatch
        self._history = [dict.fromkeys(FILES, 0)]
        self._variables = VARIABLES if variables else ()
        self._due = []
        self._become({}, self._history[0])

    def edit(self):
        """Make one change, and say what it was. Each kind has its turn before any has a second."""
        if not self._due:
            self._due = [*FILES, *OPTIONAL, *self._variables, "revert", "revert"]
            self.random.shuffle(self._due)
        name, old = self._due.pop(), self._history[-1]
        if name == "revert":
            new = self.random.choice(self._history)
        elif name in old and name not in FILES and self.random.random() < 0.5:
            new = {key: digit for key, digit in old.items() if key != name}
        else:
            new = old | {name: self.random.choice([n for n in range(1, 10) if n != old.get(name)])}
        self._become(old, new)
        self._history.append(new)
        return f"{name}: {new}"

    def answer_from_nothing(self):
        """Built in a new copy, by this machine's Python and compiler."""
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(self.root.parent, Path(folder, "copy")) / "python"
            build = "import backend, os; backend.build_wheel('.')"
            build += "; os.rename('ext.so', 'edited/_ext.so')"
            command = [sys.executable, "-B", "-c", f"{build}; {QUESTION}"]
            return subprocess.check_output(command, cwd=copy, text=True).strip()

    def _become(self, old, new):
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            path = self.root / name
            if name in VARIABLES:
                self._monkeypatch.setenv(name, str(new.get(name)))
                if name not in new:
                    self._monkeypatch.delenv(name)
            elif name not in new:
                path.unlink()
            else:
                write(self.root, {name: (FILES | OPTIONAL)[name].format(new[name])})
                if name not in old or self.random.random() < 0.7:
                    os.utime(path, (1_700_000_000, 1_700_000_000))
