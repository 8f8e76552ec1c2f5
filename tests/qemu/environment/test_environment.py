"""Whole environments, on s390x."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from endian import HostError
from endian.qemu.environment import cached_environment, prepare
from endian.qemu.environment.discovery.tree import is_machine_code
from endian.qemu.environment.provision import debian_needs
from endian.settings import load_settings
from tests.qemu.environment.packages import ELF, S390X, X86, install, wheel, write

pytestmark = pytest.mark.endian("little")

PREPARE = """
import pathlib, sys
from endian.qemu.environment import cached_environment, prepare
from endian.settings import load_settings
{}
print(prepare(load_settings(), pathlib.Path.cwd()).base)
"""


def start(root, before="", after=""):
    command = [sys.executable, "-c", PREPARE.format(before) + after]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def test_a_folder_with_one_test_gets_numpy_and_no_machine_code_of_the_host(tmp_path, guest):
    root = write(tmp_path / "loose", {"test_a.py": "import numpy"})
    run = guest(root, "import numpy, pytest; print(numpy.dtype('i4').str, pytest.__version__)")
    assert run.out == f">i4 {pytest.__version__}"
    assert "onnx" not in run.environment.versions
    programs = filter(is_machine_code, run.environment.base.rglob("*"))
    assert {path.read_bytes()[18:20] for path in programs} <= {b"\x00\x16"}  # EM_S390


def test_a_project_behind_a_symlink_with_an_editable_dependency(tmp_path, guest, site, monkeypatch):
    files = {
        "pyproject.toml": """
            [project]
            name = "app"
            version = "1.2"
            dependencies = ["endian-sibling", "endian-pure"]
            scripts.app-tool = "app:main"
            [tool.endian.env]
            GREETING = "olá"
        """,
        "src/app/__init__.py": "import os\ndef main(): print(os.environ['GREETING'])",
    }
    (tmp_path / "link").symlink_to(write(tmp_path / "mon projet é", files))
    sibling = write(tmp_path / "à côté", {"setup.py": "", "lib/sibling.py": ""})
    origin = json.dumps({"url": sibling.as_uri(), "dir_info": {"editable": True}})
    path = {"sibling.pth": f"{sibling}/lib\n"}
    install(site, "endian-sibling", "1.0", files=path, info={"direct_url.json": origin})
    install(site, "endian-pure", "1.0", files={"endian_pure/tool": ELF})
    monkeypatch.setenv("PYTHONPATH", str(site))
    code = f"""if True:
        import endian_pure, importlib.metadata, os, sibling, subprocess, sys
        print(importlib.metadata.version("app"), sibling.__file__, {str(site)!r} in sys.path)
        print(os.listdir(endian_pure.__path__[0]), flush=True)
        subprocess.run(["app-tool"], env={{**os.environ, "PYTHONPATH": "elsewhere"}}, check=True)
    """
    assert guest(tmp_path / "link", code).out.splitlines() == [
        f"1.2 {sibling}/lib/sibling.py False",
        "['__init__.py']",
        "olá",
    ]


def test_a_plugins_assertions_are_rewritten_before_the_guest_starts(tmp_path, guest, site):
    info = {"entry_points.txt": "[pytest11]\nchecks = endian_checks\n"}
    files = {"endian_checks/__init__.py": "def check(n): assert n + 1 == 5"}
    install(site, "endian-checks", "1", files=files, info=info)
    code = """if True:
        import pytest
        from _pytest.assertion import rewrite
        del rewrite._rewrite_test
        from _pytest.config import _prepareconfig
        _prepareconfig(["-s", "-p", "no:endian"])
        import endian_checks
        print(pytest.raises(AssertionError, endian_checks.check, 1).value)
    """
    assert guest(write(tmp_path / "p", {"a.py": ""}), code).out == "assert (1 + 1) == 5"


def test_it_follows_its_inputs_and_tells_of_a_difference_once(tmp_path, site, links):
    root = write(tmp_path / "p", {"requirements.txt": "endian-a==1\n", "test_a.py": ""})
    for version in ("1", "2"):
        wheel(links, "endian-a", version)
    install(site, "endian-b", "1")
    install(site, "endian-c", "1", tag=X86)
    settings = load_settings(root)

    first = prepare(settings, root)
    assert first.versions["endian-a"] == "1"
    assert "on s390x but not installed here: endian-a 1" in first.notes
    write(root, {"test_a.py": "# An edit that changes no need."})
    again = prepare(settings, root)
    assert (again.base, list(again.notes)) == (first.base, [])

    write(root, {"requirements.txt": "endian-a==2\n", "test_a.py": "import endian_b, endian_c"})
    changed = prepare(settings, root)
    assert [changed.versions.get(f"endian-{name}") for name in "abc"] == ["2", "1", None]
    assert changed.notes[-1].startswith("endian-c is left out, so tests that need it")

    write(root, {"requirements.txt": "endian-c\n"})
    with pytest.raises(
        HostError, match=r"endian-c is not available for s390x.*omit = \[.endian-c.\]"
    ):
        prepare(settings, root)


def test_a_wheel_that_has_moved_is_found_again(tmp_path, links, monkeypatch):
    name = f"endian-moved-{os.urandom(4).hex()}"
    root = write(tmp_path / "p", {"requirements.txt": name})
    wheel(links, name, "1")
    prepare(load_settings(root), root)
    monkeypatch.setenv("PIP_FIND_LINKS", str(links.rename(tmp_path / "moved")))
    assert prepare(load_settings(root), root).versions[name] == "1"


def test_a_warm_run_imports_little_and_opens_no_socket(tmp_path):
    root = write(tmp_path / "p", {"test_a.py": "import numpy"})
    base = start(root).communicate()[0]
    offline = "sys.addaudithook(lambda event, _: event.startswith('socket.') and sys.exit(event))"
    heavy = "print({'packaging', 'uv', 'ssl', 'numpy', 'rich'} & set(sys.modules))"
    assert start(root, offline, heavy).communicate()[0] == f"{base}set()\n"
    write(root, {"test_b.py": "import numpy"})
    assert start(root, offline).communicate()[0] == base


def test_killed_and_concurrent_builds_leave_a_whole_environment(tmp_path):
    root = write(tmp_path / "p", {"test_a.py": ""})
    die = (
        "import itertools, os; links = itertools.count(); sys.addaudithook(lambda event, _: "
        "event == 'os.link' and next(links) == 200 and os.kill(os.getpid(), 9))"
    )
    killed = start(root, die)
    assert (killed.communicate()[0], killed.returncode) == ("", -signal.SIGKILL)
    [base] = {process.communicate()[0].strip() for process in [start(root) for _ in range(3)]}
    [site] = Path(base).glob("lib/*/site-packages")
    for record in site.glob("*.dist-info/RECORD"):
        names = [line.partition(",")[0] for line in record.read_text().splitlines()]
        assert all((site / n).exists() for n in names if n.endswith(".py") and n[0] != ".")
    assert (site / "pytest/__init__.py").exists()


def test_go_is_refused_at_once_with_the_way_out(tmp_path):
    pyproject = """
        project.name = "crab"
        build-system = {requires = ["setuptools-golang"]}
        tool.setuptools.ext-modules = [{name = "crab", sources = ["crab.go"]}]
    """
    root = write(tmp_path / "p", {"pyproject.toml": pyproject})
    with pytest.raises(HostError, match=r"crab cannot be built: it needs a Go compiler.*wheel"):
        prepare(load_settings(root), root)


def test_a_lock_learns_of_the_compiler(tmp_path):
    pyproject = """
        project = {name = "a", dependencies = ["numpy"]}
        tool.setuptools.ext-modules = [{name = "a", sources = ["a.c"]}]
    """
    guest, host = debian_needs(load_settings(write(tmp_path / "p", {"pyproject.toml": pyproject})))
    assert {"python3-numpy", "libpython3-dev"} <= set(guest)
    assert host == ["ccache", "dash", "g++-s390x-linux-gnu"]


def test_a_damaged_record_or_one_of_another_release_is_replaced(tmp_path):
    root = write(tmp_path / "p", {"test_a.py": ""})
    stamp = prepare(load_settings(root), root).base.with_name("stamp.json")
    for text in ('{"format": 99}', '{"form'):
        stamp.write_text(text)
        assert "pytest" in prepare(load_settings(root), root).versions
        assert "versions" in json.loads(stamp.read_text())


def test_scripts_and_data_of_every_kind_of_install_reach_the_guest(
    tmp_path, guest, links, monkeypatch
):
    site = tmp_path / "env/lib/python3/site-packages"
    script = "#!{}\nimport sys; print({!r}, sys.byteorder)\n"
    files = {"../../../bin/of-host": script.format("/env/bin/python3.11", "host")}
    site.mkdir(parents=True)
    install(site, "endian-host", "1", files=files)
    egg = {
        "PKG-INFO": "Name: endian-egg\nVersion: 1\n",
        "entry_points.txt": "[console_scripts]\nof-egg = egg:main\n",
        "installed-files.txt": "../egg.py\nPKG-INFO\nentry_points.txt\n",
    }
    write(site / "endian_egg-1-py3.11.egg-info", egg)
    write(site, {"egg.py": "def main(): print('egg')"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    files = {"scripts/of-wheel": script.format("python", "wheel"), "data/share/a.txt": "data"}
    wheel(
        links, "endian-wheel", "1", files={f"endian_wheel-1.data/{k}": v for k, v in files.items()}
    )
    files = {
        "setup.py": "setup(name='old', "
        "install_requires=['endian-host', 'endian-egg', 'endian-wheel'],"
        "entry_points={'console_scripts': ['of-setup = old:main']})",
        "old.py": "def main(): print('setup')",
    }
    code = "import os; os.system('of-host; of-egg; of-wheel; of-setup')"
    run = guest(write(tmp_path / "p", files), code)
    assert run.out.splitlines() == ["host big", "egg", "wheel big", "setup"]
    assert (run.environment.base / "share/a.txt").read_text() == "data"


def test_an_edit_of_an_installed_package_reaches_the_guest(tmp_path, guest, site):
    install(site, "endian-edited", "1")
    root, code = (
        write(tmp_path / "p", {"a.py": "import endian_edited"}),
        "import endian_edited as e",
    )
    assert guest(root, f"{code}; print(e.version)").out == "1"
    write(site, {"endian_edited/__init__.py": "version = '2'\n"})
    assert guest(root, f"{code}; print(e.version)").out == "2"


def test_what_the_guest_does_not_run_as_the_host_does_is_said(tmp_path, site, links):
    install(site, "endian-fast", "1", tag=X86)
    wheel(links, "endian-fast", "1", ["endian-plugin"])
    wheel(links, "endian-plugin", "1", info={"entry_points.txt": "[pytest11]\nstray = a\n"})
    root = write(tmp_path / "p", {"requirements.txt": "endian-fast\nendian-plugin"})
    for _ in ("cold", "warm"):
        environment = prepare(load_settings(root), root)
        assert environment.caveats == [
            "endian-fast runs without its compiled endian_fast._native on s390x"
        ]
        assert environment.foreign_plugins == ["stray"]

    write(root, {"fast.abi3.so": ELF})
    with pytest.raises(HostError, match=r"fast is compiled on this machine .* declares no build"):
        prepare(load_settings(root), root)


def test_an_edit_that_changes_no_import_stays_on_the_warm_path(tmp_path):
    root = write(tmp_path / "p", {"test_a.py": "import os\n"})
    settings = load_settings(root)
    base = prepare(settings, root).base
    write(root, {"test_a.py": "import os\nx = 1\n"})
    assert cached_environment(settings, root).base == base
    write(root, {"test_a.py": "import os, numpy\n"})
    assert cached_environment(settings, root) is None


def test_a_substitute_is_named_only_if_the_tests_imported_it(tmp_path, site, links):
    install(site, "endian-fast", "1", tag=X86, files={"fastjson.py": ""})
    install(site, "endian-same", "1")
    wheel(links, "endian-fast", "2", tag=S390X)
    root = write(tmp_path / "p", {"requirements.txt": "endian-fast\nendian-same"})
    for _ in ("cold", "warm"):
        environment = prepare(load_settings(root), root)
        assert environment.substitutes(["endian_same", "os"]) == []
        assert environment.substitutes(["fastjson"]) == [
            "endian-fast is 2 on s390x but 1 here; "
            'python-packages = ["endian-fast==1"] in [tool.endian] gets that version'
        ]


def test_a_package_that_only_a_child_looks_for_is_named_and_then_brought(
    tmp_path, guest, site, links
):
    info = {"entry_points.txt": "[tool.codecs]\nfast = endian_codec:encode\n"}
    install(site, "endian-codec", "1", tag=X86, info=info)
    for name in ("endian-fast", "endian-idle"):
        install(site, name, "1", tag=X86)
    wheel(links, "endian-fast", "2", tag=S390X)
    child = """if True:
        import importlib.metadata, importlib.util
        assert not importlib.metadata.entry_points(group="tool.codecs")
        print(bool(importlib.util.find_spec("endian_fast")))
    """
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], env={{}})"
    root = write(tmp_path / "p", {"test_a.py": ""})

    first = guest(root, code)
    codec, fast = first.environment.missed().values()
    assert first.out == "False" and "endian-fast" not in first.environment.absent
    assert codec.startswith("endian-codec was looked for on s390x, but is not in the guest")
    assert 'python-packages = ["endian-fast"]' in fast

    second = guest(root, code)
    [codec] = second.environment.missed().values()
    assert second.out == "True" and "no s390x wheel" in codec
    assert prepare(load_settings(root), root).missed() == {}
