import os
import shutil
import signal
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from endian.cli import main
from tests.support import CASES

pytest_plugins = ["pytester"]

# A shell's background job ignores Ctrl-C, and so would every process that the tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Runs that fail on purpose must not annotate our own job.
for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
    os.environ.pop(name, None)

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
    """Deselect what is not meant for this run, so that each skip that is left is worth a look."""

    def is_wanted(item):
        order = item.get_closest_marker("endian")
        is_slow = item.get_closest_marker("slow") and not config.getoption("--slow")
        return not is_slow and (order is None or order.args == (sys.byteorder,))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(hookwrapper=True, specname="pytest_runtest_makereport")
def pytest_runtest_makereport_in_ci():
    _fail_for_a_missing_dependency((yield).get_result())


@pytest.hookimpl(hookwrapper=True, specname="pytest_make_collect_report")
def pytest_make_collect_report_in_ci():
    _fail_for_a_missing_dependency((yield).get_result())


def _fail_for_a_missing_dependency(report):
    """CI installs every optional dependency on the host. A guest has only what Debian builds."""
    in_ci = os.environ.get("CI") and "ENDIAN_GUEST" not in os.environ
    if in_ci and report.skipped and "could not import" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", report.longrepr[2]


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """A working folder that holds copies of the small models in examples/models."""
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
