"""`endian test --watch`. What all machines share is tested natively, which is quick."""

import os
import pty
import re
import signal
import termios
from pathlib import Path

import pytest

from endian.qemu.runners._pytest_start import everything
from tests.qemu.engine.projects import (
    SLEEPER,
    Project,
    alive,
    as_in_a_terminal,
    bare_environment,
    reused_project,
    wait_for,
)
from tests.qemu.engine.watching import Watching

pytestmark = pytest.mark.endian("little")

# Each notes which process imported it.
LIBRARIES = {
    "plain": "import os; MODE = os.environ.get('MODE')",
    "optional": "try:\n    from extra import VALUE\nexcept ImportError:\n    VALUE = None",
    "nosy": "from mine import VALUE",
    "reading": "VALUE = open('data.txt').read()",
    "threaded": "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
    "warning": "import warnings; warnings.warn('old')",
}
REPORT = f"""
    import os, sys
    assert not {set(LIBRARIES)} & sys.modules.keys()
    import {", ".join(LIBRARIES)}

    def test_report():
        held = [name for name in {list(LIBRARIES)} if sys.modules[name].PID != os.getpid()]
        print("held", held, "values", nosy.VALUE, optional.VALUE, plain.MODE, reading.VALUE)
"""


def test_only_what_cannot_go_stale_stays_imported(tmp_path):
    site = bare_environment(tmp_path / "venv")
    for name, text in LIBRARIES.items():
        (site / f"{name}.py").write_text(f"{text}\nimport os; PID = os.getpid()\n")
    project = Project(tmp_path / "p", test_it=REPORT, mine="VALUE = 1")
    (project.folder / "data.txt").write_text("a")
    with Watching(project.folder, "--endian=native", "-s", python=tmp_path / "venv") as watching:

        def after(**files):
            watching.settle()
            project.write(**files)
            return watching.next_run("" if files else "\n")

        assert "held [] values 1 None None a" in watching.next_run()
        assert "held ['plain', 'optional'] values 2 None None a" in after(mine="VALUE = 2")
        assert "values 3 None None a" in after(mine="VALUE = 3")
        (project.folder / "data.txt").write_text("b")
        assert "values 3 None None b" in watching.next_run()

        # Each of these changes what a held import would do.
        assert "values 3 7 None b" in after(extra="VALUE = 7")
        watching.settle()
        (site / "plain.py").write_text("import os; MODE = os.environ.get('MODE', 'new'); PID = 0")
        assert "values 3 7 new b" in after()
        assert "values 3 7 set b" in after(conftest="import os; os.environ['MODE'] = 'set'")


def test_a_run_that_writes_to_the_checkout_starts_no_other(tmp_path):
    test = """
        import os, pathlib
        def test_it():
            pathlib.Path(f"{os.getpid()}.out").touch()
            pathlib.Path("made.py").write_text("same = True")
    """
    project = Project(tmp_path / "p", test_it=test, made="same = True")
    with Watching(project.folder, "--endian=native") as watching:
        assert watching.next_run().count("1 passed") == 1
        watching.settle()
        assert len(list(project.folder.glob("*.out"))) == 1


def test_on_s390x_with_verdicts_a_crash_and_the_keys(tmp_path_factory):
    tests = """
        import wire
        def test_other(): pass
        def test_count(): assert wire.count(b"\\1\\0\\0\\0") == 1
    """
    crash = """
        import os, subprocess, sys
        def count(data):
            if sys.byteorder == "big":
                stray = subprocess.Popen(["sleep", "300"])
                open(os.environ["OUTSIDE"] + "/pid", "w").write(str(stray.pid))
                os.abort()
            return 1
    """
    faulty = "import struct\ndef count(data):\n    return struct.unpack('=I', data)[0]\n"
    project = reused_project(tmp_path_factory, test_it=tests, wire=faulty)
    with Watching(project.folder, "-v", "-k", "test_it") as watching:
        output = watching.next_run()
        assert "s390x only" in output
        assert "first differs at wire.py:3" in output
        assert "\x1b" not in output

        watching.settle()
        before = (project.folder / "wire.py").stat()
        project.write(wire=faulty.replace("'=", "'<"))
        os.utime(project.folder / "wire.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        output = watching.next_run()
        assert "4 passed" in output
        assert output.index("::test_count") < output.index("::test_other")

        project.write(wire=crash)
        assert "the interpreter crashed (SIGABRT)" in watching.next_run()
        assert not alive(int((project.outside / "pid").read_text()))
        project.write(wire=faulty.replace("'=", "'<"), test_more="def test_more(): pass")
        assert "4 passed" in watching.next_run()
        assert "6 passed" in watching.next_run("a\n")

        processes = watching.descendants()
        watching.type("q\n")
        assert watching.process.wait(60) == 0
        assert processes
        assert not any(map(alive, processes))


@pytest.mark.slow
def test_numpy_is_loaded_from_the_second_run_and_no_setting_or_plugin_goes_stale(tmp_path_factory):
    tests = """
        import numpy, wire
        def test_it(pytestconfig):
            print("saw", wire.VALUE, pytestconfig.getini("python_files"))
            print("imported", numpy.__dict__.setdefault("marks", []))
            numpy.marks.append("an earlier run")
    """
    project = reused_project(tmp_path_factory, test_it=tests, wire="VALUE = 1", conftest="")
    with Watching(project.folder, "--endian=big", "-s") as watching:

        def after(change):
            change()
            output = watching.next_run()
            assert "imported []" in output
            return re.search(r"saw (.*)", output)[1]

        watching.next_run()
        maps = (Path(f"/proc/{pid}/maps").read_text() for pid in watching.descendants())
        assert any("_multiarray_umath" in each for each in maps)
        assert after(lambda: project.write(wire="VALUE = 2")) == "2 ['test_*.py', '*_test.py']"
        assert after(lambda: project.write(conftest="import wire; wire.VALUE = 3"))[0] == "3"
        # A plugin is imported as pytest starts.
        ini = "[pytest]\npython_files = test_i*.py\npythonpath = .\naddopts = -p wire"
        assert after(lambda: (project.folder / "pytest.ini").write_text(ini)) == "3 ['test_i*.py']"
        assert after(lambda: project.write(conftest=""))[0] == "2"
        assert after(lambda: project.write(wire="VALUE = 4"))[0] == "4"


def test_ctrl_c_tears_fixtures_down_and_restores_the_terminal(tmp_path_factory):
    project = reused_project(tmp_path_factory, test_it=SLEEPER)
    keyboard, terminal = pty.openpty()
    usual = termios.tcgetattr(terminal)
    with Watching(
        project.folder,
        "--endian=big",
        stdin=terminal,
        preexec_fn=as_in_a_terminal,
    ) as watching:
        wait_for((project.outside / "pids").exists, 390)
        assert termios.tcgetattr(terminal) != usual
        processes = watching.descendants()
        watching.process.send_signal(signal.SIGINT)
        assert watching.process.wait(60) == 130
    assert (project.outside / "cleaned").exists()
    assert not any(map(alive, processes))
    assert termios.tcgetattr(terminal) == usual
    os.close(keyboard)
    os.close(terminal)


def test_all_lifts_what_narrows_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(Project(tmp_path, test_a="", test_b="").folder)
    given = ["-x", "--lf", "test_a.py::test_one", "--ignore", "test_b.py", "tests"]
    assert everything(given) == ["-x", "--ignore", "test_b.py", "tests", "-k", "", "--maxfail=0"]
