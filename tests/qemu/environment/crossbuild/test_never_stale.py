"""A build is reused only while all that it read is unchanged, and never stands in for another."""

import os
import shutil

import pytest

from endian import HostError
from tests.qemu.engine.watching import Watching
from tests.qemu.environment.crossbuild.edits import QUESTION, EditedProject
from tests.qemu.environment.crossbuild.test_builds import C_PROJECT, FIRST, MODULE, pyproject
from tests.qemu.environment.packages import ELF, write

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

STEPS = int(os.environ.get("EDIT_STEPS", 9))


@pytest.mark.skipif(not shutil.which("cc"), reason="the reference build needs a compiler")
@pytest.mark.parametrize(("backend", "steps"), [("auto", STEPS), ("proot", 2)])
def test_after_any_edit_the_answer_is_that_of_a_build_from_nothing(
    tmp_path, guest, monkeypatch, backend, steps
):
    project = EditedProject(tmp_path / "checkout", monkeypatch, seed=390)
    done = []
    for _ in range(1 + steps):
        run = guest(project.root, QUESTION, backend=backend)
        assert run.out == project.answer_from_nothing(), done
        if project.random.random() < 0.3:
            # As a cleaner would, in this project's own part of the cache.
            files = sorted(p for p in run.environment.base.parent.rglob("*") if p.is_file())
            for path in project.random.sample(files, len(files) // 2):
                path.unlink()
            done.append("half of the cache deleted")
            assert guest(project.root, QUESTION, backend=backend).out == run.out, done
        done.append(project.edit())


@pytest.mark.skipif(not shutil.which("cc"), reason="the reference build needs a compiler")
def test_so_it_is_while_watching(tmp_path, monkeypatch):
    project = EditedProject(tmp_path / "checkout", monkeypatch, seed=391, variables=False)
    test = "import edited\ndef test_it(): print('answer', edited.answer)\n"
    write(project.root, {"test_it.py": test})
    with Watching(project.root, "--endian=big", "-s") as watching:
        output, done = watching.next_run(), []
        for _ in range(STEPS // 3):
            assert f"answer {project.answer_from_nothing()}" in output, done
            watching.settle()
            done.append(project.edit())
            output = watching.next_run("\n")


def test_what_a_build_did_not_use_leaves_it_alone(tmp_path, guest, monkeypatch, capfd):
    root = EditedProject(tmp_path / "checkout", monkeypatch, seed=0).root
    guest(root, QUESTION)
    capfd.readouterr()
    files = {"edited/__init__.py": "answer = 5", "edited/new.py": "", "test_a.py": ""}
    write(root, files | {"junit.xml": "", ".coverage": "", "../core/other.h": ""})
    monkeypatch.setenv("EDITING_SESSION", "2")
    assert guest(root, QUESTION).out == "5"
    assert "building" not in capfd.readouterr().err


def test_a_build_script_that_is_also_shipped_and_a_variable(tmp_path, guest, monkeypatch):
    script = """
        import cffi, os
        ffi = cffi.FFI()
        ffi.cdef("int value(void);")
        ffi.set_source("demo._ext", "int value(void) { return 10 + %s; }" % os.environ["FAST"])
    """
    files = {
        "pyproject.toml": pyproject("setuptools.build_meta", "setuptools", "cffi")
        + "dependencies = ['cffi']",
        "setup.py": "import setuptools; setuptools.setup(cffi_modules=['demo/build_ffi.py:ffi'])",
        "demo/__init__.py": "",
        "demo/build_ffi.py": script,
    }
    root, code = write(tmp_path / "p", files), "from demo._ext import lib; print(lib.value())"
    monkeypatch.setenv("FAST", "0")
    assert guest(root, code).out == "10"
    write(root, {"demo/build_ffi.py": script.replace("10 +", "20 +")})
    assert guest(root, code).out == "20"
    monkeypatch.setenv("FAST", "1")
    assert guest(root, code).out == "21"


def test_a_hook_may_compile_and_may_ask_for_tools(tmp_path, guest, capfd):
    hook = """
        import subprocess, sysconfig
        from hatchling.builders.hooks.plugin.interface import BuildHookInterface

        class Hook(BuildHookInterface):
            def dependencies(self):
                return ["iniconfig"]

            def initialize(self, version, data):
                import iniconfig
                include = "-I" + sysconfig.get_path("include")
                subprocess.run(["cc", "-shared", "-fPIC", include, "ext.c", "-o", "demo/_ext.so"])
    """
    files = {
        "pyproject.toml": pyproject("hatchling.build", "hatchling")
        + "[tool.hatch.build.hooks.custom]",
        "hatch_build.py": hook,
        "ext.c": MODULE,
        "value.h": C_PROJECT["value.h"],
        "demo/__init__.py": "",
    }
    root = write(tmp_path / "p", files)
    assert guest(root, FIRST).out == "1"
    capfd.readouterr()
    write(root, {"demo/__init__.py": "print('edited')"})
    assert guest(root, FIRST).out == "edited\n1"
    assert "building" not in capfd.readouterr().err

    write(root, {"value.h": "#error not on this CPU\n", "demo/_ext.abi3.so": ELF})
    with pytest.raises(HostError, match=r"(?s)demo._ext is compiled on this .*not on this CPU"):
        guest(root, "")
    caveats = guest(root, "", accept_fallback=("demo._ext",)).environment.caveats
    assert caveats == ["demo._ext is not compiled for s390x, as accept-fallback allows"]
