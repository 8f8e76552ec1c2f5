"""The process as it was before conftest files and tests changed it. The guest starts from that."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pytest

_PRISTINE = pytest.StashKey[tuple[dict[str, str], list[str]]]()


def remember(config: pytest.Config) -> None:
    config.stash[_PRISTINE] = dict(os.environ), sys.path[:]


@contextmanager
def restored(config: pytest.Config) -> Iterator[None]:
    now = dict(os.environ), sys.path[:]
    try:
        cwd = Path.cwd()
    except FileNotFoundError:  # A test removed it.
        cwd = config.invocation_params.dir
    _become(*config.stash.get(_PRISTINE, now))
    os.chdir(config.invocation_params.dir)
    try:
        yield
    finally:
        _become(*now)
        os.chdir(cwd)


def _become(variables: Mapping[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:] = path
