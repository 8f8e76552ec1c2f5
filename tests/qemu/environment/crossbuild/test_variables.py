import pytest

from endian import HostError
from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.crossbuild.retries import switches_among, variables_to_try
from tests.qemu.environment.crossbuild.test_builds import C_PROJECT, FIRST
from tests.qemu.environment.packages import ELF, write

SETUP = """
    import os, setuptools
    wanted = os.getenv("DEMO_USE_SPEEDUPS") == "1" and not os.getenv("DEMO_NO_BUILD_EXT")
    setuptools.setup(ext_modules=[setuptools.Extension("demo._ext", ["ext.c"])] * wanted)
"""


def test_only_names_that_ask_for_compiled_modules_are_switches():
    on = ["A_USE_MYPYC", "A_WITH_C_EXTENSIONS", "HATCH_BUILD_HOOKS_ENABLE", "USE_CYTHON"]
    others = ["A_NO_BUILD_EXT", "DISABLE_A_CEXT", "A_USE_CUDA", "A_CYTHON_ABI3", "A_PURE_PYTHON"]
    assert switches_among([*others, *on]) == on


def test_a_library_in_a_folder_of_its_own_is_put_on_the_paths_once(tmp_path):
    folder = "/usr/lib/s390x-linux-gnu/wave/serial"
    root = write(tmp_path, {f"{folder[1:]}/libwave.so": ""})
    asked = FailedBuild(b"ld: cannot find -lwave\nld: cannot find -lother", [], root)
    found = variables_to_try(set(), [], asked, {})
    assert found == {"LDFLAGS": f"-L{folder}", "LD_LIBRARY_PATH": folder}
    assert variables_to_try(set(), [], asked, found) == {}


@pytest.mark.endian("little")
@pytest.mark.slow
def test_a_switch_is_set_if_the_host_has_the_module(tmp_path, guest, capfd, monkeypatch):
    root = write(tmp_path / "p", C_PROJECT | {"setup.py": SETUP, "demo/_ext.abi3.so": ELF})
    assert guest(root, FIRST).out == "1"
    assert "setting DEMO_USE_SPEEDUPS=1: the build left out demo._ext" in capfd.readouterr().err
    monkeypatch.setenv("DEMO_USE_SPEEDUPS", "0")
    with pytest.raises(HostError, match=r"demo\._ext is compiled on this machine but not"):
        guest(root, FIRST)
