"""A real build that needs libyaml's headers and git, and tests that load a library by name."""

import subprocess

import pytest

from endian import HostError
from endian.qemu.environment import prepare
from endian.qemu.environment.provision import debian_needs
from endian.settings import load_settings
from tests.qemu.environment.packages import write

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

PROJECT = {
    "setup.py": """
        import subprocess
        from setuptools import Extension, setup
        tag = subprocess.check_output(["git", "describe", "--tags", "--dirty"], text=True).strip()
        extension = Extension("demo._ext", ["ext.c"], libraries=["yaml"], optional=True)
        setup(name="demo", version=tag, packages=["demo"], ext_modules=[extension])
    """,
    "ext.c": """
        #include <Python.h>
        #include <yaml.h>
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", NULL, -1, NULL};
        PyMODINIT_FUNC PyInit__ext(void) {
            PyObject *made = PyModule_Create(&module);
            PyModule_AddStringConstant(made, "yaml", yaml_get_version_string());
            return made;
        }
    """,
    "demo/__init__.py": "",
}
CHECK = """
import ctypes, importlib.metadata, sys, demo._ext
ctypes.CDLL("libogg.so.0").ogg_sync_init
print(sys.byteorder, demo._ext.yaml[:2], importlib.metadata.version("demo"))
"""


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def test_a_worktree_gets_its_library_its_version_and_what_it_loads(tmp_path, guest, capfd):
    main, root = write(tmp_path / "main", PROJECT), tmp_path / "work tree"
    for command in ("init", "add .", "commit -m first", "tag 1.2"):
        git(main, *command.split())
    git(main, "worktree", "add", "--detach", str(root))
    index = main / ".git/worktrees/work-tree/index"
    before = index.read_bytes()

    prepare(load_settings(root), root, used=["library:libogg.so.0", "program:no-such-awk"])
    said = capfd.readouterr().err
    assert "adding git (" in said
    assert "MB): the build of demo asked for the header yaml.h" in said
    assert "MB): the native run used the library libogg.so.0" in said
    assert index.read_bytes() == before
    ran = guest(root, CHECK)
    assert ran.out == "big 0. 1.2"
    assert "has the program no-such-awk" in ran.environment.caveats[0]
    libraries, programs = debian_needs(load_settings(root))
    assert {"libyaml-dev", "libogg0"} <= set(libraries)
    assert "git" in programs
    assert "building demo" not in capfd.readouterr().err

    write(root, {"demo/__init__.py": "edited = True\n"})
    git(root, "commit", "-am", "second")
    git(root, "tag", "1.3")
    assert guest(root, CHECK).out == "big 0. 1.3"
    said = capfd.readouterr().err
    assert (said.count("building demo"), said.count("adding")) == (1, 0)


def test_a_header_that_no_package_has_is_named(tmp_path):
    pyproject = """
        project = {name = "demo", version = "1"}
        tool.setuptools.ext-modules = [{name = "demo", sources = ["demo.c"]}]
    """
    root = write(tmp_path / "p", {"pyproject.toml": pyproject, "demo.c": "#include <acme/x9.h>"})
    with pytest.raises(
        HostError, match=r"no package of Debian \w+ for s390x has the header acme/x9"
    ):
        prepare(load_settings(root), root)
