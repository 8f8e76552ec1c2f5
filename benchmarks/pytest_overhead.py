"""What the plugin costs: without its option, with a warm cache, and with two workers."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import best_times, report
from endian.qemu.container import Container
from endian.qemu.environment import prepare
from endian.settings import load_settings

ONE_TEST = """
import os, sys, time
def test_one():
    with open(os.environ["REACHED"], "w") as file:
        file.write(f"{sys.byteorder} {time.time()}")
"""
# About two minutes in one process: starting emulated workers costs seconds, whatever the suite.
BUSY = """
import pytest
@pytest.mark.parametrize("seed", range(80))
def test_busy(seed):
    state = seed
    for _ in range(600_000):
        state = (state * 1103515245 + 12345) % 2**31
    assert state != seed
"""
# The console script's start-up, in an interpreter that refuses to look up or reach any host.
OFFLINE_PYTEST = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(97)
sys.addaudithook(refuse)
import pytest
sys.exit(pytest.main())
"""
# From before the plugin's import to the end of the session, with pytest itself loaded already.
TIMED_PYTEST = """
import sys, time, pytest
start = time.process_time()
code = pytest.main(sys.argv[1:])
print(time.process_time() - start)
sys.exit(code)
"""
PYTEST = (sys.executable, "-P", "-m", "pytest")


def host(folder, *command, env=None):
    # Bytecode is warm on both sides, as on a user's machine.
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(env or {})}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"exit code {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def without_the_option(folder):
    def seconds(*plugin):
        command = [sys.executable, "-Pc", TIMED_PYTEST, "-q", *plugin, "test_one.py"]
        return float(
            host(folder, *command, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).split()[-1]
        )

    # `-p` itself searches all entry points, so the peer loads a module that has no hooks.
    pairs = [(seconds("-p", "endian.qemu.plugin"), seconds("-p", "keyword")) for _ in range(21)]
    added = statistics.median(ours - bare for ours, bare in pairs)
    report("CPU time added without the option, against the limit", added, 0.020, at_most=1)


def warm(folder):
    settings = load_settings(folder)
    environment = prepare(settings, folder)
    container = Container(environment.image, settings)
    bare = environment.launch(
        ["python3", "-P", "-m", "pytest", "-p", "no:endian", "test_one.py"], cwd=folder
    )
    delays = {"ours": [], "bare": []}

    def timed(name, job):
        def run():
            start = time.time()
            job()
            order, reached = Path(os.environ["REACHED"]).read_text().split()
            if order != "big":
                raise RuntimeError("the test ran natively")
            delays[name].append(float(reached) - start)

        return run

    command = [sys.executable, "-Pc", OFFLINE_PYTEST, "--endian=big", "test_one.py"]
    ours, theirs = best_times(
        timed("ours", lambda: host(folder, *command)),
        timed("bare", lambda: container.capture(bare).check_returncode()),
        rounds=7,
    )
    report("warm, one test, against a bare guest pytest", ours, theirs, at_most=1.25)
    later = min(delays["ours"]) - min(delays["bare"])
    report("first test later than a bare guest's, offline, against the limit", later, 1, at_most=1)


def two_workers(folder):
    two, one = best_times(
        lambda: host(folder, *PYTEST, "--endian=big", "-n", "2", "test_busy.py"),
        lambda: host(folder, *PYTEST, "--endian=big", "test_busy.py"),
        rounds=1,
    )
    report("-n 2 on a CPU-bound suite, against one process", two, one, speedup=1.6)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "project")
        folder.mkdir()
        os.environ["REACHED"] = f"{name}/reached"
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / "test_one.py").write_text(ONE_TEST)
        (folder / "test_busy.py").write_text(BUSY)
        host(folder, *PYTEST, "--endian=big", "-n", "1", "test_one.py")
        without_the_option(folder)
        warm(folder)
        two_workers(folder)


if __name__ == "__main__":
    main()
