"""The GitHub Action and our workflows. The action's scripts run in bash, as on a runner."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from endian.qemu import cache
from endian.settings import load_settings
from tests.qemu.actions_runner import Runner
from tests.support import ROOT

pytestmark = pytest.mark.endian("little")

# Stands in for endian: it records how it was called, and adds the files that $ADD names.
STAND_IN = f"""#!{sys.executable} -I
import json, os, pathlib, sys
if sys.argv[1] == "test":
    pathlib.Path("call.json").write_text(json.dumps([sys.argv[1:], dict(os.environ)]))
    folder = os.environ.get("ENDIAN_CACHE_DIR") or os.environ["XDG_CACHE_HOME"] + "/endian"
    for path in (pathlib.Path(folder, name) for name in os.environ.get("ADD", "").split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    sys.exit("fail" in sys.argv)
"""


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/endian").write_text(STAND_IN)
    (tmp_path / "bin/endian").chmod(0o755)
    (tmp_path / "bin/python").symlink_to(sys.executable)
    return Runner(tmp_path, PATH=f"{tmp_path}/bin:{os.environ['PATH']}", LANG="C.UTF-8")


def test_arguments_stay_text_and_tests_see_none_of_our_variables(runner, tmp_path):
    args = """-k "not other"\n--junitxml='$(touch expanded) *.xml' '' é"""
    assert runner.job(tmp_path, {"install": "false", "args": args, "image": "bookworm"})
    arguments, variables = json.loads((tmp_path / "call.json").read_text())
    assert arguments == [
        *("test", "--endian=both", "--endian-image=bookworm"),
        *("-k", "not other", "--junitxml=$(touch expanded) *.xml", "", "é"),
    ]
    added = {name for name, value in variables.items() if runner.env.get(name) != value}
    assert added <= {"PWD", "SHLVL", "_"}
    assert not runner.job(tmp_path, {"install": "false", "args": "-k 'open"})
    assert "No closing quotation" in runner.log


def test_a_self_hosted_runners_own_cache_is_left_alone(runner, tmp_path):
    runner.env |= {"RUNNER_ENVIRONMENT": "self-hosted", "ADD": "store-1/packages/a"}
    assert runner.job(tmp_path, {"install": "false"})
    assert [list(paths) for paths in runner.caches.values()] == [
        [runner.temp / "endian/store-1/packages"]
    ]


def test_the_cache_is_saved_when_it_changed_even_if_tests_fail(runner, tmp_path):
    def saves(added, matrix="null", **inputs):
        before = len(runner.caches)
        runner.env["ADD"] = added
        assert runner.job(tmp_path, {"install": "false", **inputs}, matrix) != ("args" in inputs)
        return len(runner.caches) - before

    def hit():
        return runner.evaluate(runner.action["outputs"]["cache-hit"]["value"])

    assert (saves(""), saves("store-1/packages/a"), hit()) == (0, 1, False)
    assert (saves("store-1/images/b scratch-1/workspaces/c"), hit()) == (0, True)
    assert saves("scratch-1/ccache/d", args="fail") == saves("scratch-1/cargo/e") == 1
    assert saves("store-1/packages/f", cache="false") == 0
    assert (saves("", '{"shard": 2}'), hit()) == (1, True)
    assert (saves("", image="bookworm"), hit()) == (0, False)


def test_every_nested_action_is_pinned_by_commit():
    files = [ROOT / "action.yml", *ROOT.glob(".github/workflows/*.yml")]
    used = [name for path in files for name in re.findall(r"uses: (\S+)", path.read_text())]
    assert len(used) > 2
    assert [n for n in used if not re.fullmatch(r"\./.*|[\w/-]+@[0-9a-f]{40}", n)] == []


def test_a_schedule_tries_the_oldest_and_newest_python_and_pytests_pre_release():
    load = pytest.importorskip("yaml").safe_load
    workflow = load((ROOT / ".github/workflows/tests.yml").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    jobs = workflow["jobs"]
    assert "schedule" in workflow[True]  # YAML 1.1 reads the key `on` as a boolean.
    oldest = project["requires-python"].removeprefix(">=")
    assert jobs["everything"]["strategy"]["matrix"]["python"] == [oldest, "3.x"]
    steps = jobs["pytest-pre-release"]["steps"]
    assert any("--pre --upgrade pytest" in step.get("run", "") for step in steps)


PROJECT = {
    "setup.py": "from setuptools import Extension, setup\n"
    "setup(name='demo', version='1', py_modules=[],"
    " ext_modules=[Extension('demo', ['demo.c', 'value.c'])])\n",
    "demo.c": """#include <Python.h>
        int value(void);
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};
        PyMODINIT_FUNC PyInit_demo(void) {
            PyObject *demo = PyModule_Create(&module);
            PyModule_AddIntConstant(demo, "VALUE", value());
            return demo;
        }""",
    "value.c": "int value(void) { return 1; }",
    "test_demo.py": "import demo\ndef test_value(): print('value', demo.VALUE)\n",
}


def ccache_misses_and_hits(folder):
    files = [path.read_text().split() for path in folder.glob("scratch-*/ccache/**/stats")]
    return tuple(sum(int(counters[at]) for counters in files) for at in (4, 8))


@pytest.mark.slow
def test_on_proot_the_second_job_compiles_only_the_edited_file():
    usual = load_settings()
    usual.cache_dir.mkdir(parents=True, exist_ok=True)
    # Beside the usual cache, whose downloads can then be shared through hard links.
    with tempfile.TemporaryDirectory(dir=usual.cache_dir.parent) as name:
        folder = Path(name)
        skipped = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "tests")
        action = shutil.copytree(ROOT, folder / "action", symlinks=True, ignore=skipped)
        runner = Runner(folder, GITHUB_ACTION_PATH=str(action), PIP_COMPILE="false")
        ours, workspace = runner.home / ".cache/endian", folder / "workspace"

        def check_out(files):
            """As in a uv workspace, the environment is above the package, and has no pytest."""
            shutil.rmtree(workspace, ignore_errors=True)
            (workspace / "package").mkdir(parents=True)
            (workspace / ".git").mkdir()
            for name, text in files.items():
                (workspace / "package" / name).write_text(text)
            venv = [sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"]
            subprocess.run(venv, check=True)

        def share_downloads():
            """Take only finished entries, since another test may be adding some."""
            source, target = cache.store(usual), ours / cache.store(usual).name / "packages"
            target.mkdir(parents=True)
            if entries := [*source.glob("packages/.*.seal"), *source.glob("packages/[!.]*")]:
                subprocess.run(["cp", "-alt", target, *entries], check=True)

        inputs = {"endian": "big", "backend": "proot", "working-directory": "package", "args": "-s"}
        check_out(PROJECT)
        assert runner.job(workspace, inputs, before_tests=share_downloads)
        assert "value 1" in runner.log and "backend proot" in runner.log
        assert list(workspace.glob(".venv/lib/*/site-packages/*")) == []
        misses, hits = ccache_misses_and_hits(ours)

        check_out(PROJECT | {"value.c": "int value(void) { return 2; }"})
        runner.env["PATH"] += f":{Path(sys.executable).parent}"
        assert runner.job(workspace, inputs | {"install": "false"})  # This saves half a minute.
        assert "value 2" in runner.log and set(re.findall(r"(\d+) MB to", runner.log)) == {"0"}
        assert ccache_misses_and_hits(ours) == (misses + 1, hits + 1)
        assert len(runner.caches) == 2
