import shutil
import signal
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from endian.cli import main
from tests.support import CASES

pytest_plugins = ["pytester"]

# A shell's background job ignores Ctrl-C, and so would every process that the tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded and without deadlines, so that an emulated run tests the same examples as a native one.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """A working folder that holds copies of the small models in tests/cases."""
    folder = shutil.copytree(CASES, tmp_path / "mes modèles")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: starting Python is slow under emulation."""

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run
