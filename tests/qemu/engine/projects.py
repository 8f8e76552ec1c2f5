"""Small projects, and real pytest processes to run in them."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import venv
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

PYTEST = (sys.executable, "-P", "-m", "pytest")
# Loading this environment's other plugins would cost each emulated session seconds.
ONLY_OURS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p endian"}
AUTOLOAD = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "", "PYTEST_ADDOPTS": ""}


class Project:
    def __init__(self, folder, **files):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        # What a guest writes in the project does not last, so tests leave their marks here.
        self.outside = folder.with_name(f"{folder.name} outside")
        shutil.rmtree(self.outside, ignore_errors=True)
        self.outside.mkdir()
        (folder / "pytest.ini").write_text("[pytest]\n")
        self.write(**files)

    def write(self, **files):
        for name, text in files.items():
            (self.folder / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")

    def start(self, *arguments, command=PYTEST, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        inherited["OUTSIDE"] = str(self.outside)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        return subprocess.Popen(
            [*command, *arguments],
            cwd=self.folder,
            env={**inherited, **ONLY_OURS, "COLUMNS": "200", "NO_COLOR": "1", **(env or {})},
            text=True,
            **options,
        )

    def run(self, *arguments, input="", **options):
        with self.start(*arguments, stdin=subprocess.PIPE, **options) as process:
            try:
                out, _ = process.communicate(input, timeout=600)
            finally:
                process.kill()
        print(out)
        return subprocess.CompletedProcess(process.args, process.returncode, out)

    def junit(self, name="junit.xml"):
        """Test cases by name."""
        cases = list(ElementTree.parse(self.folder / name).iter("testcase"))
        by_name = {case.get("name"): case for case in cases}
        assert len(by_name) == len(cases)
        return by_name

    def verdicts(self):
        path = "*/property[@name='endian_verdict']"
        found = {name: case.find(path) for name, case in self.junit().items()}
        return {name: each.get("value") for name, each in found.items() if each is not None}


def reused_project(tmp_path_factory, **files):
    """An emptied project at the same path each time, whose guest environment stays cached."""
    folder = tmp_path_factory.getbasetemp() / "my projé"
    shutil.rmtree(folder, ignore_errors=True)
    return Project(folder, **files)


SLEEPER = """
    import os, subprocess, sys, time
    from pathlib import Path
    import pytest

    OUTSIDE = Path(os.environ["OUTSIDE"])

    @pytest.fixture
    def resource():
        yield
        (OUTSIDE / "cleaned").touch()

    @pytest.mark.endian("big")
    def test_sleeps(resource):
        stray = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(300)"],
                                 start_new_session=True)
        (OUTSIDE / "pids.tmp").write_text(f"{os.getpid()} {stray.pid}")
        (OUTSIDE / "pids.tmp").rename(OUTSIDE / "pids")
        time.sleep(300)
"""


def as_in_a_terminal():
    """A shell starts background jobs with SIGINT ignored, and a runner may block it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def interrupt(project, *arguments, number=signal.SIGINT, group=True, **options):
    """Signal a run of SLEEPER. Returns its exit code, its output and the processes left over."""
    log = project.outside / "log"
    with log.open("w") as file:
        process = project.start(
            *arguments,
            stdout=file,
            start_new_session=True,
            preexec_fn=as_in_a_terminal,
            **options,
        )
    try:
        pids = project.outside / "pids"
        wait_for(lambda: pids.exists() or process.poll() is not None, 600)
        assert pids.exists(), log.read_text()
        (os.killpg if group else os.kill)(process.pid, number)
        process.wait(60)
    finally:
        process.kill()
    guests = [int(pid) for pid in pids.read_text().split()]
    wait_for(lambda: not any(map(alive, guests)), 5)
    left = [pid for pid in guests if alive(pid)]
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    return process.returncode, log.read_text(), left


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def distribution(site, name, entry_points=""):
    """Install one module, which holds its own name, as an installer would."""
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": f"NAME = {name!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": entry_points,
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    (site / info).mkdir(parents=True)
    for path, text in files.items():
        (site / path).write_text(text)


def bare_environment(folder, *names):
    """A virtual environment with no pip, which has only pytest and these, copied from this one."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments", *names):
        for file in metadata.files(name):
            if file.parts[0] != ".." and file.locate().exists():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), site / file)
    return site
