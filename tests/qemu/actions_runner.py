"""Enough of GitHub's runner to run action.yml: expressions, bash steps, and actions/cache."""

import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT

BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]


def linked_copy(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-al", source, destination], check=True)


class Runner:
    """Each job gets an empty home and temporary folder. Only `caches` passes between jobs."""

    def __init__(self, folder, **variables):
        self.action = pytest.importorskip("yaml").safe_load((ROOT / "action.yml").read_text())
        self.folder, self.caches = folder, {}
        self.home, self.temp = folder / "home", folder / "temp é"
        ignored = ("ENDIAN_CACHE", "GITHUB_", "PYTEST_", "RUNNER_", "VIRTUAL_ENV", "XDG_CACHE")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(ignored)} | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "RUNNER_ARCH": "X64",
            "RUNNER_ENVIRONMENT": "github-hosted",
            "RUNNER_TEMP": str(self.temp),
            **variables,
        }

    def job(self, workspace, inputs, matrix="null", before_tests=lambda: None):
        """Run the action, and return whether it passed. `log` and `context` then say more."""
        for folder in (self.home, self.temp):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        defaults = {name: each["default"] for name, each in self.action["inputs"].items()}
        self.context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
        self.context |= {"github.job": "tests", "toJSON(matrix)": matrix}
        self.log, passed = "", True
        for step in self.action["runs"]["steps"]:
            condition, name = step.get("if", "True"), f"steps.{step.get('id')}"
            self.context[f"{name}.outcome"] = "skipped"
            if not ((passed or "cancelled()" in condition) and self.evaluate(condition)):
                continue
            if step.get("id") == "test":
                before_tests()
            code, outputs = self._bash(step, workspace) if "run" in step else self._cache(step)
            self.context |= {f"{name}.outputs.{key}": value for key, value in outputs.items()}
            self.context[f"{name}.outcome"] = "failure" if code else "success"
            passed &= code == 0
        print(self.log)
        return passed

    def evaluate(self, expression):
        text = expression.strip("${} ").replace("!cancelled()", "True").replace("&&", "and")
        names = r"(inputs|steps|github)\.[\w.-]+|toJSON\(matrix\)"
        return eval(re.sub(names, lambda match: repr(self.context.get(match[0], "")), text))

    def _filled(self, text):
        return re.sub(r"\$\{\{.*?\}\}", lambda match: self.evaluate(match[0]), text)

    def _bash(self, step, workspace):
        assert "${{" not in step["run"]
        (output := Path(self.env["GITHUB_OUTPUT"])).write_text("")
        done = subprocess.run(
            [*BASH, step["run"]],
            cwd=workspace / self._filled(step.get("working-directory", ".")),
            env=self.env | {name: self._filled(text) for name, text in step["env"].items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        text = output.read_text()
        blocks = re.findall(r"(?ms)^(\w+)<<(\w+)\n(.*?)\n\2$", text)
        outputs = dict(re.findall(r"(?m)^(\w+)=(.*)", text))
        return done.returncode, outputs | {name: value for name, _, value in blocks}

    def _cache(self, step):
        given = {name: self._filled(text) for name, text in step["with"].items()}
        if "/restore@" in step["uses"]:
            prefixes = [given["key"], *given["restore-keys"].splitlines()]
            matches = (key for p in prefixes for key in reversed(self.caches) if key.startswith(p))
            key = next(matches, "")
            for path, saved in self.caches.get(key, {}).items():
                linked_copy(saved, path)
            return 0, {"cache-matched-key": key}
        paths = set()
        for pattern in given["path"].splitlines():
            found = set(map(Path, glob.glob(pattern.lstrip("!"))))  # noqa: PTH207
            paths = paths - found if pattern.startswith("!") else paths | found
        assert given["key"] not in self.caches
        archive = self.folder / given["key"]
        self.caches[given["key"]] = {path: archive / path.relative_to("/") for path in paths}
        for path, saved in self.caches[given["key"]].items():
            linked_copy(path, saved)
        return 0, {}
