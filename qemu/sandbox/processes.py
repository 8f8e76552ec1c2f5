"""The machine's processes, as /proc shows them."""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH123, PTH208

import os


def stat_fields(pid: int) -> list[bytes]:
    """Return the fields of proc_pid_stat(5) from the state on, or none if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def children(parent: int) -> list[int]:
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if stat_fields(pid)[1:2] == [b"%d" % parent]]


def process_tree(pid: int) -> list[int]:
    """List the process and all its descendants."""
    return [pid, *(each for child in children(pid) for each in process_tree(child))]
