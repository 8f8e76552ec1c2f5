"""The GitHub Action's scripts, run by bash as a runner would run them."""

import re
import shutil
import sys
import venv

import pytest

from endian.settings import load_settings
from tests.qemu.pytest_runs.pytest_sessions import (
    AUTOLOAD,
    Project,
    bare_environment,
    reused_project,
)
from tests.support import ROOT

pytestmark = pytest.mark.endian("little")

NOT_CHECKED_IN = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__")


def run_step(project, step_id, context, **env):
    """Returns the finished process, and the step's outputs."""
    action = pytest.importorskip("yaml").safe_load((ROOT / "action.yml").read_text())
    defaults = {f"inputs.{name}": each["default"] for name, each in action["inputs"].items()}
    context = {**defaults, "inputs.python": sys.executable, **context}
    (step,) = (each for each in action["runs"]["steps"] if each.get("id") == step_id)
    assert "${{" not in step["run"]
    for name, text in step["env"].items():
        env[name] = re.sub(r"\$\{\{ ([\w.-]+).*?\}\}", lambda match: context[match[1]], text)
    outputs = project.folder / "outputs"
    outputs.write_text("")
    result = project.run(
        step["run"],
        command=["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"],
        env={"GITHUB_OUTPUT": str(outputs), "RUNNER_ARCH": "X64", "RUNNER_TEMP": "/t", **env},
    )
    return result, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


def test_the_cache_key_follows_the_image_and_the_project(tmp_path_factory):
    project = reused_project(tmp_path_factory)
    first, again, edited, other_image = (
        run_step(project, "name", {"hashFiles": "1", **change}, ENDIAN_CACHE_DIR="")[1]
        for change in ({}, {}, {"hashFiles": "2"}, {"inputs.image": "bookworm"})
    )
    assert first == again and first["folder"] == "/t/endian"
    assert edited["key"] != first["key"] and first["key"].startswith(edited["prefix"])
    assert other_image["prefix"] != first["prefix"]


def test_pytest_runs_on_s390x_and_arguments_stay_text(tmp_path_factory):
    project = reused_project(
        tmp_path_factory, test_it="def test_fails(): assert False\ndef test_other(): pass"
    )
    context = {
        "steps.name.outputs.folder": str(load_settings(project.folder).cache_dir),
        "inputs.args": """-k "not other"\n--junitxml='$(touch expanded) *.xml'""",
        "inputs.backend": "auto",
    }
    result, outputs = run_step(project, "pytest", context)
    assert (result.returncode, outputs) == (1, {"code": "1"})
    assert "s390x, big-endian" in result.stdout
    assert list(project.junit("$(touch expanded) *.xml")) == ["test_fails"]


@pytest.mark.slow
def test_an_environment_with_no_pip_is_left_alone(tmp_path):
    project = Project(tmp_path / "project", test_it="def test_it(same_bytes): same_bytes(b'1')")
    site = bare_environment(project.folder / ".venv")
    before = sorted(site.glob("*.dist-info"))
    # As after `uv sync`: the python on PATH is not the project's.
    venv.create(tmp_path / "system", symlinks=True)
    action = shutil.copytree(ROOT, tmp_path / "action", symlinks=True, ignore=NOT_CHECKED_IN)
    env = {
        **AUTOLOAD,
        "PATH": f"{tmp_path}/system/bin:/usr/bin:/bin",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ACTION_PATH": str(action),
    }
    context = {"inputs.python": "python", "inputs.endian": "both"}
    context["steps.name.outputs.folder"] = str(load_settings(project.folder).cache_dir)
    assert run_step(project, "install", context, **env)[0].returncode == 0
    result, outputs = run_step(project, "pytest", context, **env)
    assert outputs == {"code": "0"} and "s390x:  1 passed" in result.stdout
    assert sorted(site.glob("*.dist-info")) == before
