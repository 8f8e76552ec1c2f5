"""The pytest plugin: `--endian`, the `endian` marker and the `same_bytes` fixture.

Every pytest run imports this module, so the machinery in `pytest_runs` loads only on request.
The hook wrappers are of the old style, which pytest 7.2's pluggy needs.
"""

import argparse
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from endian.qemu.pytest_runs.state import RECORDS, byte_order, is_worker, runs_tests

# The arguments that the host set aside, once it has left the session to the guest.
_HANDED_OVER = pytest.StashKey[tuple[list[str], list[str]]]()


class _HandOver(Exception):
    pass


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("endian", "byte order")
    group.addoption(
        "--endian",
        choices=("native", "big", "both"),
        help="Run the tests on this machine, on s390x (emulated if need be), or on both "
        "with a verdict on each s390x failure",
    )
    group.addoption("--endian-image", metavar="NAME", help="The guest's Debian suite")
    group.addoption(
        "--endian-backend",
        metavar="NAME",
        help="How to enter the guest: auto (the default), namespace, host-binfmt, proot or direct",
    )
    group.addoption(
        "--endian-baseline",
        metavar="FILE",
        help="A file of known s390x failures, which do not fail the run",
    )
    group.addoption(
        "--endian-baseline-update",
        action="store_true",
        help="Write this run's s390x failures to that file",
    )
    group.addoption(
        "--endian-select",
        choices=("all", "bytes"),
        default="all",
        help="With `bytes`, run on s390x only the tests that natively reached something whose "
        "result can depend on byte order",
    )
    # Two flags, since an option that may take a value would take the path that follows it.
    for flag, mode, words in (
        ("--endian-trace", "list", "List where bytes that depend on byte order leave the project"),
        ("--endian-trace=fail", "fail", "The same, and fail the run if there is such a place"),
    ):
        group.addoption(flag, action="store_const", const=mode, dest="endian_trace", help=words)
    # From `endian test`: the interpreter that has endian installed.
    group.addoption("--endian-launcher", help=argparse.SUPPRESS)
    group.addoption("--endian-watch", help=argparse.SUPPRESS)  # The watcher's folder.
    # Marks a session that the host started. xdist passes it on; a nested pytest does not get it.
    group.addoption("--endian-run", help=argparse.SUPPRESS)
    group.addoption("--endian-compiler", help=argparse.SUPPRESS)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, Any, None]:
    options = early_config.known_args_namespace
    selects = options.endian_select == "bytes"
    if (options.endian_launcher or options.endian_trace or selects) and not options.endian:
        # Only now is it known that `addopts` makes no other choice.
        options.endian = "both"
        args.insert(0, "--endian=both")
    if options.endian_trace and options.endian != "both":
        raise pytest.UsageError("--endian-trace compares two runs, so it needs --endian=both")
    if selects and options.endian != "both":
        raise pytest.UsageError("--endian-select watches a native run, so it needs --endian=both")
    if options.endian_trace and byte_order() == "big" and not options.endian_run:
        raise pytest.UsageError("--endian-trace needs a little-endian host to compare with")
    if options.endian_run:
        from endian.qemu.pytest_runs.child import session

        session.join(early_config, options.endian_run)
    elif options.endian == "both":
        from endian.qemu.pytest_runs.native import recording

        recording.watch(early_config)
    elif options.endian == "big" and byte_order() != "big" and not options.help:
        # Ends the hook here: no capture starts, and no conftest file or plugin acts on the host.
        raise _HandOver
    yield


# pluggy registers by name and puts later wrappers outside, so this one encloses the one above.
@pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_outer(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo and isinstance(outcome.excinfo[1], _HandOver):
        outcome.force_result([])
        # Options that conftest files define would not parse here.
        early_config.stash[_HANDED_OVER] = args, args[:]
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if config.option.endian_watch and hasattr(config.option, "failedfirst"):
        config.option.failedfirst = True
    handed_over = config.stash.get(_HANDED_OVER, None)
    if handed_over:
        # The list may be the caller's of `pytest.main`.
        handed_over[0][:] = handed_over[1]
    elif not _runs_both(config):
        return None
    if is_worker(config):
        if handed_over:
            raise pytest.UsageError("--endian=big: an xdist worker is little-endian")
        return None
    from endian.core.errors import EndianError

    try:
        if handed_over:
            from endian.qemu.pytest_runs import big

            return big.run(config)
        from endian.qemu.pytest_runs import both

        both.install(config)
    except EndianError as error:
        print(f"endian: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return pytest.ExitCode.INTERRUPTED
    return None


@pytest.hookimpl(hookwrapper=True, specname="pytest_cmdline_main")
def pytest_cmdline_main_outer(config: pytest.Config) -> Generator[None, Any, None]:
    """However a session ends, `both` gives 0 only if the s390x run reached its last test."""
    outcome = yield
    both = config.pluginmanager.get_plugin("endian-both")
    if both and not outcome.excinfo and outcome.get_result() == 0 and not both.results.complete:
        print("endian: the run fails, because it did not finish on s390x", file=sys.stderr)
        outcome.force_result(pytest.ExitCode.TESTS_FAILED)


def _runs_both(config: pytest.Config) -> bool:
    return (
        config.option.endian == "both"
        and byte_order() != "big"
        and not config.option.endian_run
        and runs_tests(config)
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", 'endian(order): run this test only on a "big" or a "little"-endian interpreter'
    )
    option = config.option
    if option.endian:
        from endian.qemu.pytest_runs.values import explain

        config.pluginmanager.register(explain.Explainer(), "endian-explainer")
    if records := getattr(config, "workerinput", {}).get("endian_records"):
        from endian.qemu.pytest_runs.native import recording

        recording.start(config, records)
    if byte_order() == "big" and (option.endian_baseline or option.endian_baseline_update):
        from endian.core.errors import EndianError
        from endian.qemu.pytest_runs.baseline import Baseline

        try:
            config.pluginmanager.register(Baseline(config), "endian-baseline")
        except EndianError as error:
            raise pytest.UsageError(str(error)) from None
    elif option.endian_baseline_update and option.endian not in ("big", "both"):
        raise pytest.UsageError("--endian-baseline-update needs --endian=big or --endian=both")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    plugins = config.pluginmanager
    if (
        config.option.endian in ("big", "both")
        and byte_order() != "big"
        and not (plugins.has_plugin("endian-child") or RECORDS in config.stash)
        and not (config.option.endian == "both" and not _runs_both(config))
    ):
        raise pytest.UsageError(
            f"--endian={config.option.endian} came too late to leave this little-endian "
            "interpreter: give it on the command line or in addopts, and load the plugin by its "
            "entry point or with -p, not from a conftest file"
        )


def pytest_report_header(config: pytest.Config) -> list[str]:
    if not config.option.endian or config.option.endian_run or RECORDS in config.stash:
        return []
    from endian.qemu.pytest_runs import header

    return header.native()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    marker = item.get_closest_marker("endian")
    if marker is None:
        return
    given = (*marker.args, *marker.kwargs.values())
    if given not in (("big",), ("little",)) or marker.kwargs.keys() - {"order"}:
        pytest.fail(f'the endian marker takes "big" or "little", not {given!r}', pytrace=False)
    if given != (byte_order(),):
        # A marker, so that the skip is reported at the test's line, not at this one.
        item.add_marker(pytest.mark.skip(reason=f"runs only on a {given[0]}-endian interpreter"))


@pytest.fixture
def same_bytes(request: pytest.FixtureRequest) -> Iterator[Callable[[object], None]]:
    """`same_bytes(value)`: under `--endian=both`, bytes or an array must match the native run."""
    from endian.qemu.pytest_runs.values.same_bytes import checker

    yield from checker(request)
