import errno
import os
import signal
import subprocess
import sys

import pytest

from endian import HostError, MalformedError
from endian.serialization.files.output import atomic_outputs


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=["nameless", "named"])
def staging(request, monkeypatch):
    """Both ways to stage a file: not every system or file system has O_TMPFILE."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def test_a_private_file_stays_private(tmp_path, staging):
    (tmp_path / "m").touch(0o600)
    with atomic_outputs([tmp_path / "m"]) as (file,):
        file.write(b"new")
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_files_appear_only_when_whole(tmp_path, staging):
    (tmp_path / "m").write_bytes(b"old")
    with atomic_outputs([tmp_path / "m", tmp_path / "m.data"]) as (main, data):
        main.write(b"new")
        data.write(b"weights")
        assert (tmp_path / "m").read_bytes() == b"old" and not (tmp_path / "m.data").exists()
    assert contents(tmp_path) == {"m": b"new", "m.data": b"weights"}


def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path, staging):
    (tmp_path / "m").write_bytes(b"old")
    with (
        pytest.raises(HostError, match=r"cannot write .*m: No space left"),
        atomic_outputs([tmp_path / "m"]) as (file,),
    ):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert contents(tmp_path) == {"m": b"old"}


def test_an_input_is_never_overwritten_under_any_name(tmp_path):
    (tmp_path / "in").write_bytes(b"input")
    (tmp_path / "soft").symlink_to("in")
    (tmp_path / "hard").hardlink_to(tmp_path / "in")
    for name in ("in", "soft", "hard"):
        with (
            pytest.raises(MalformedError, match="never overwritten"),
            atomic_outputs([tmp_path / name], inputs=[tmp_path / "in"]),
        ):
            pass
    assert set(contents(tmp_path).values()) == {b"input"}


# Runs a command, and kills it when it has written everything but named nothing.
KILLED = """
import os, signal, sys
from endian.cli import main
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.mark.endian("little")
@pytest.mark.parametrize(
    "command",
    [
        "convert mlp.onnx out.onnx --external-data",
        "repair mlp.damaged.onnx -o out.onnx",
        "bf16 lower half.onnx -o out.onnx",
    ],
)
def test_a_killed_command_loses_nothing_and_the_next_run_works(cases, cli, command):
    (cases / "out.onnx").write_bytes((cases / "sparse_add.onnx").read_bytes())
    before = contents(cases)
    killed = subprocess.run([sys.executable, "-c", KILLED, *command.split()])
    assert killed.returncode == -signal.SIGKILL and contents(cases) == before
    assert cli(*command.split()).code == 0
    assert cli("inspect", "out.onnx").code == 0
