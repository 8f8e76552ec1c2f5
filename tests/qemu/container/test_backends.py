"""Every backend on a real image, as an unprivileged user, on a host that allows nothing better."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.qemu.container.jail import UID

pytestmark = pytest.mark.endian("little")


def ended(pid, seconds=10):
    deadline = time.monotonic() + seconds
    while Path(f"/proc/{pid}").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return not Path(f"/proc/{pid}").exists()


SURVEY = """
import os, sys, endian, helper
print(repr({
    "order": sys.byteorder,
    "child": os.popen(f"'{sys.executable}' -I -S -c 'import sys; print(sys.byteorder)'").read(),
    "program": os.popen("uname -m").read(),
    "uid": os.getuid(),
    "cwd": os.getcwd(),
    "arguments": sys.argv[1:],
    "stdin": input(),
    "cached": os.path.exists(helper.__cached__) and os.path.exists(endian.__cached__),
}).replace("'", '"').replace("True", "true"))
open("written", "w").write("by the guest")
sys.exit(7)
"""


def test_the_guest_is_big_endian_and_at_home(run, no_settings, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (no_settings / "helper.py").touch()
    arguments = ["a b", "$HOME", "é", ""]
    done = subprocess.run([*run, "python3", "-c", SURVEY, *arguments], input=b"hi\n", stdout=PIPE)
    assert json.loads(done.stdout) == {
        "order": "big",
        "child": "big\n",
        "program": "s390x\n",
        "uid": UID,
        "cwd": str(no_settings.resolve()),
        "arguments": arguments,
        "stdin": "hi",
        "cached": True,
    }
    assert done.returncode == 7
    assert sorted(path.name for path in no_settings.iterdir()) == ["helper.py", "written"]


def test_a_guests_writes_cannot_damage_the_image(run, backend, real):
    # The paths come from the guest's PATH, so that with no container they are not the host's.
    find = (
        'sed=$(command -v sed); usr=${sed%/bin/sed}; test -d "$usr/lib/s390x-linux-gnu" || exit 9'
    )
    harm = 'chmod u+w "$sed"; echo oops >>"$sed"; rm "$usr/bin/grep"; touch "$usr/new"'
    if backend != "direct":
        harm += '; echo oops >>"$0/usr/bin/sed"'
    before = (real.image.root / "usr/bin/sed").read_bytes()
    done = subprocess.run([*run, "sh", "-c", f"{find}; {harm}", real.image.root], stderr=PIPE)
    assert done.returncode != 9
    assert (real.image.root / "usr/bin/sed").read_bytes() == before
    assert (real.image.root / "usr/bin/grep").exists()
    check = f'{find}; ! test -e "$usr/new" && test -e "$usr/bin/grep" && ! grep -q oops$ "$sed"'
    assert subprocess.run([*run, "sh", "-c", check]).returncode == 0


# The sleeper ignores Ctrl-C, as a shell's background jobs do. The shell reports each signal.
SLEEPER = """
trap 'echo INT' INT; trap 'echo TERM; exit 5' TERM
sleep 100 & echo $!
while :; do wait; done
"""


def test_signals_arrive_once_and_nothing_outlives_the_command(run):
    command = [*run, "sh", "-c", SLEEPER]
    with subprocess.Popen(command, stdout=PIPE, text=True, start_new_session=True) as launcher:
        sleeper = int(launcher.stdout.readline())
        os.killpg(launcher.pid, signal.SIGINT)  # As a terminal sends it.
        assert launcher.stdout.readline() == "INT\n"
        time.sleep(0.2)  # Time for an echo of it, if there were one.
        launcher.terminate()
        assert launcher.stdout.read() == "TERM\n"
    assert launcher.returncode == 5
    assert ended(sleeper, seconds=0)


# No bytecode runs between these calls, so SIGINT is pending, and unseen, when the sleep begins.
UNLUCKY = """
import ctypes, functools, operator, time
libc = ctypes.CDLL(None)
calls = [functools.partial(libc.write, 1, b"!", 1), libc.pause, functools.partial(time.sleep, 300)]
try:
    list(map(operator.call, calls))
except KeyboardInterrupt:
    raise SystemExit(7)
"""


def test_ctrl_c_just_before_a_blocking_call_still_ends_python(run):
    with subprocess.Popen([*run, "python3", "-c", UNLUCKY], stdout=PIPE) as launcher:
        assert launcher.stdout.read(1) == b"!"
        launcher.send_signal(signal.SIGINT)
        try:
            assert launcher.wait(20) == 7
        finally:
            launcher.kill()


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["launcher", "group"])
def test_nothing_outlives_a_killed_launcher(run, kill):
    # With job control, the sleeper has a process group of its own.
    command = [*run, "bash", "-c", "set -m; sleep 100 & echo $$ $!; wait"]
    with subprocess.Popen(command, stdout=PIPE, start_new_session=True) as launcher:
        guests = launcher.stdout.readline().split()
        kill(launcher.pid, signal.SIGKILL)
    assert [ended(int(pid)) for pid in guests] == [True, True]


def test_a_guest_killed_by_a_signal_is_no_success(run):
    assert subprocess.run([*run, "sh", "-c", "kill -TERM $$"], stderr=PIPE).returncode == 143


def test_a_missing_command_never_runs_the_hosts(run):
    assert Path("/usr/bin/git").exists()
    done = subprocess.run([*run, "git", "--version"], capture_output=True)
    assert (done.returncode, done.stdout, b"git" in done.stderr) == (127, b"", True)


def test_auto_falls_back_and_says_so(jail, endian_run):
    command = [*jail("--deny-namespaces"), *endian_run(), "uname", "-m"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "s390x\n"
    assert "using proot" in done.stderr


# Makes the seccomp call itself fail, as on a kernel that lacks it, and then runs the command.
NO_SECCOMP = """
import os, sys
from endian.qemu.sandbox import seccomp as s
number = s.call_numbers()["seccomp"]
s._install([s.LOAD_NUMBER, (s.IF_EQUAL, 0, 1, number), s._NO_SUCH_CALL, s.ALLOW], 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_proot_is_not_used_without_its_filter(endian_run):
    command = [sys.executable, "-c", NO_SECCOMP, *endian_run("proot"), "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    assert "the proot backend cannot run here: cannot install a seccomp filter" in done.stderr


def test_a_forced_backend_that_cannot_run_says_what_to_change(jail, endian_run):
    command = [*jail("--deny-namespaces"), *endian_run("namespace"), "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    assert "allow user namespaces" in done.stderr


def test_a_read_only_cache_runs(jail, real, endian_run, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*jail("--read-only", real.settings.cache_dir), *endian_run(), "uname", "-m"]
    assert subprocess.check_output(command) == b"s390x\n"
