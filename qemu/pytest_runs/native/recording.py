"""Sets a native process to keep the records that the s390x run needs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.native.pairing import NativeCensus
from endian.qemu.pytest_runs.native.usage import USAGE, Usage
from endian.qemu.pytest_runs.state import RECORDS, byte_order

SELECTION = "endian-selection"


def watch(config: pytest.Config) -> None:
    """Call this before any conftest file is loaded."""
    pristine.remember(config)
    config.stash[USAGE] = usage = Usage(config)
    if config.known_args_namespace.endian_select == "bytes" and byte_order() != "big":
        with usage.unwatched():
            from endian.qemu.pytest_runs.selection.recorder import ReachRecorder
        config.pluginmanager.register(ReachRecorder(config), SELECTION)


@contextmanager
def unwatched(config: pytest.Config) -> Iterator[None]:
    """For what endian does itself."""
    selection = config.pluginmanager.get_plugin(SELECTION)
    paused = selection.observer.paused() if selection else nullcontext()
    with paused, config.stash[USAGE].unwatched():
        yield


def start(config: pytest.Config, records: str | None = None) -> None:
    """Record `same_bytes` values, ids and distributions. A worker names its session's folder."""
    if records is None:
        scratch = tempfile.TemporaryDirectory(prefix="endian-pytest-")
        config.add_cleanup(scratch.cleanup)
        records = scratch.name
    if USAGE not in config.stash:  # A conftest file set the option.
        watch(config)
    config.stash[RECORDS] = ("record", Path(records))
    config.pluginmanager.register(config.stash[USAGE], "endian-usage")
    config.pluginmanager.register(NativeCensus(Path(records)), "endian-census")
