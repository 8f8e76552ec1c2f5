"""Plans as data, and what holds whichever backend runs."""

import os
import select
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from endian import __version__
from endian.qemu.container import Container, Launch
from endian.qemu.container.launch import guest_environment
from endian.qemu.container.mounts import Mount, plan_mounts
from endian.qemu.guest import run_module
from endian.qemu.images import ensure_image

host_side = pytest.mark.endian("little")


def test_the_environment_leaves_the_hosts_binaries_behind(monkeypatch, tmp_path):
    (tmp_path / "numpy-2.0.dist-info").mkdir()
    monkeypatch.setenv("PYTHONPATH", f"src:{tmp_path}")
    host = {"LD_PRELOAD": "x", "VIRTUAL_ENV": "v", "LC_ALL": "fr_FR"}
    for name, value in {**host, "KEPT": "1", "UNSET": "1", "BOTH": "host"}.items():
        monkeypatch.setenv(name, value)
    launch = Launch(["x"], env={"UNSET": None}, path=[Path("/b")])
    env = guest_environment(
        launch, {"BOTH": "setting"}, architecture="s390x", bytecode=Path("/c"), shim=Path("/s")
    )
    assert not {"LD_PRELOAD", "VIRTUAL_ENV", "LC_ALL", "UNSET"} & set(env)
    assert (env["KEPT"], env["BOTH"]) == ("1", "setting")
    assert (env["PYTHONPATH"], env["PATH"]) == ("src", "/b:/s/bin:/usr/bin:/usr/sbin")


def test_a_host_folder_never_hides_the_images_own(tmp_path):
    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/python3").touch()
    (tmp_path / "etc").mkdir()
    wanted = map(Path, ["/", "/usr", "/usr/bin", "/bin", "/usr/share"])
    mounts = plan_mounts(tmp_path, wanted, tmp_path, {}, {})
    binds = [mount.target for mount in mounts if mount.kind == "bind"]
    assert [target for target in binds if target.startswith(("/usr", "/bin"))] == ["/usr/share"]
    assert Mount("read-only", str(tmp_path / "usr/bin"), "/usr/bin") in mounts


@pytest.fixture(scope="module")
def container(real):
    return Container(real.image, real.settings)


@host_side
@pytest.mark.parametrize("backend", ["auto", "proot"])
def test_a_working_folder_under_usr(real, backend):
    folder = next(
        p
        for p in Path("/usr/share").iterdir()
        if not (real.image.root / str(p)[1:]).exists() and p.is_dir() and not p.is_symlink()
    )
    container = Container(real.image, replace(real.settings, backend=backend))
    done = container.capture(Launch(["sh", "-c", "pwd; uname -m; ls -A"], cwd=folder))
    lines = done.stdout.decode().splitlines()
    assert lines[:2] == [str(folder), "s390x"]
    assert set(lines[2:]) == {path.name for path in folder.iterdir()}


@host_side
def test_endian_is_a_command_in_the_guest(container, tmp_path):
    done = container.capture(Launch(["endian", "--version"], cwd=tmp_path))
    assert done.stdout == f"endian {__version__}\n".encode()


@host_side
def test_a_crash_is_reported_as_its_signal(container, tmp_path):
    done = container.capture(Launch(["sh", "-c", "ulimit -c 0; kill -SEGV $$"], cwd=tmp_path))
    assert done.returncode == -signal.SIGSEGV


@host_side
def test_a_guest_outlives_the_thread_that_started_it(container):
    started = []
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    thread = threading.Thread(
        target=lambda: started.append(container.popen(Launch(["cat"]), **options))
    )
    thread.start()
    thread.join()
    assert started[0].communicate(b"still here")[0] == b"still here"


@host_side
def test_a_shell_gets_the_terminal_and_ctrl_c(endian_run):
    terminal, inner = os.openpty()
    login = [
        sys.executable,
        "-c",
        "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])",
    ]
    shown = b""

    def answer(prompt, keys):
        nonlocal shown
        while prompt not in shown:
            assert select.select([terminal], [], [], 20)[0], shown
            shown += os.read(terminal, 4096)
        shown = shown.partition(prompt)[2]
        os.write(terminal, keys)

    with subprocess.Popen([*login, *endian_run()], stdin=inner) as shell:
        os.close(inner)
        try:
            answer(b"(s390x) ", b"test -t 1 && sed -u s/^/on-$(uname -m)-/\nline\n")
            answer(b"on-s390x-line", b"\x03")
            answer(b"(s390x) ", b"exit 4\n")
            assert shell.wait(20) == 4
        finally:
            os.close(terminal)


@host_side
def test_a_closed_pipe_ends_the_guest_quietly(endian_run):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*endian_run(), "yes"], **pipes) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert b"yes" not in process.stderr.read()
    assert process.returncode == 141


@host_side
def test_a_symlinked_project(endian_run, no_settings, tmp_path):
    (no_settings / "pyproject.toml").write_text('[tool.endian.env]\nWORD = "é $x"\n')
    (tmp_path / "link").symlink_to(no_settings)
    command = [*endian_run(), "sh", "-c", 'echo "$WORD"; ls']
    assert subprocess.check_output(command, cwd=tmp_path / "link", text=True) == (
        "é $x\npyproject.toml\n"
    )


@host_side
def test_a_host_program_is_refused(cli, no_settings):
    (no_settings / "python").symlink_to(sys.executable)
    (no_settings / "pytest").write_text("#!./python\n")
    for command in ("./python", "./pytest"):
        result = cli("run", "--", command)
        assert (result.code, "python is a program for this host" in result.err) == (2, True)


@host_side
@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "proot", "direct"])
def test_a_twin_runs_the_same_python_natively(real, backend):
    code = "import sys; print(sys.byteorder, *sys.version_info[:2], sep='.')"
    image = ensure_image(real.usual, architecture=real.image.host)
    twin = Container(image, replace(real.settings, backend=backend))
    done = twin.capture(Launch(["python3", "-c", code]))
    assert done.stdout.decode() == f"little.{real.image.python_version}\n"


@host_side
@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "proot"])
def test_a_host_program_runs_with_its_suites_libraries(real, backend):
    image = ensure_image(real.usual, host_packages=["python3"])
    container = Container(image, replace(real.settings, backend=backend))
    code = "import os, sys; print(sys.byteorder, os.popen('uname -m').read(), end='')"
    done = container.capture(Launch([image.host_program("python3"), "-c", code]))
    assert done.stdout == b"little s390x\n"


@pytest.mark.slow
def test_run_module_is_big_endian_on_either_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert b"s390x" in run_module("platform").stdout
