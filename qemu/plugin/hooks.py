"""The `--endian` options, the `endian` marker and the `same_bytes` fixture.

Every pytest run imports this module, so the rest of the plugin loads only on request. The hook
wrappers are of the old style, which pytest 7.2's pluggy needs.
"""

import os
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .state import SPEC, byte_order, runs_tests

if TYPE_CHECKING:
    from .handover import Engine

_ENGINE: "pytest.StashKey[Engine]" = pytest.StashKey()
# The list of arguments that pytest was given, and what it held before it was emptied.
_SET_ASIDE = pytest.StashKey[tuple[list[str], list[str]]]()


class _HandOver(Exception):
    pass


def pytest_addoption(parser: pytest.Parser) -> None:
    from .options import OPTIONS

    group = parser.getgroup("endian", "byte order")
    for flag, details in OPTIONS.items():
        group.addoption(flag, **details)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """Meet the engine, before capture starts and before any of the user's code has run."""
    options = early_config.known_args_namespace
    # These are `SOCKET_VARIABLE` and `SESSION_VARIABLE`. A nested pytest must not inherit them.
    socket, folder = os.environ.pop("ENDIAN_SOCKET", ""), os.environ.pop("ENDIAN_SESSION", "")
    if not folder:
        _check(options, default="both" if socket else None)
    if socket:
        # The server imports `session` once, and not again in each fork.
        from . import server, session  # noqa: F401

        folder = server.serve(early_config, int(socket))
    elif not folder and _needs_the_engine(options):
        from .handover import Engine

        engine = early_config.stash[_ENGINE] = Engine(early_config)
        folder = engine.native_session() or ""
        if not folder:
            raise _HandOver
    if folder:
        from .session import join

        join(early_config, folder)
    yield


def _check(options: Any, default: str | None) -> None:
    compares = {"trace": options.endian_trace, "select": options.endian_select == "bytes"}
    for name, given in compares.items():
        if given and options.endian not in (None, "both"):
            raise pytest.UsageError(f"--endian-{name} needs a native run too: use --endian=both")
        if given:
            default = "both"
    options.endian = options.endian or default
    debugs = getattr(options, "usepdb", False) or getattr(options, "trace", False)
    if debugs and options.endian == "both" and byte_order() != "big":
        raise pytest.UsageError(
            "--endian=both cannot debug two runs at once: use --endian=big or --endian=native"
        )
    if options.endian_trace and byte_order() == "big" and "ENDIAN_GUEST" not in os.environ:
        raise pytest.UsageError("--endian-trace needs a little-endian host to compare with")
    if options.endian_keep_writes and options.endian != "big":
        raise pytest.UsageError("--endian-keep-writes needs --endian=big")
    runs_big = options.endian in ("big", "both") or byte_order() == "big"
    if options.endian_baseline_update and not runs_big:
        raise pytest.UsageError("--endian-baseline-update needs --endian=big or --endian=both")


def _needs_the_engine(options: Any) -> bool:
    if byte_order() == "big" or options.help:
        return False
    return bool(options.endian == "big" or (options.endian == "both" and runs_tests(options)))


# pluggy registers by name and puts later wrappers outside, so this one encloses the one above.
@pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_load_initial_conftests")
def pytest_load_initial_conftests_outer(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo and isinstance(outcome.excinfo[1], _HandOver):
        outcome.force_result([])
        # The options that conftest files define would not parse in this process.
        early_config.stash[_SET_ASIDE] = args, args[:]
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _SET_ASIDE not in config.stash:
        return None
    arguments, before = config.stash[_SET_ASIDE]
    arguments[:] = before  # The list may belong to the caller of `pytest.main`.
    return config.stash[_ENGINE].wait()


@pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_cmdline_main")
def pytest_cmdline_main_outer(config: pytest.Config) -> Generator[None, Any, None]:
    """If the native session ran in this process, let the engine go on now that it has ended."""
    outcome = yield
    if _ENGINE in config.stash and _SET_ASIDE not in config.stash and not outcome.excinfo:
        outcome.force_result(config.stash[_ENGINE].wait(outcome.get_result()))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", 'endian(order): run this test only on a "big" or a "little"-endian interpreter'
    )
    option = config.option
    if option.endian or SPEC in config.stash:
        from .values.explain import Explainer

        config.pluginmanager.register(Explainer(), "endian-explainer")
    if byte_order() == "big" and (option.endian_baseline or option.endian_baseline_update):
        from .baseline import KnownFailures

        config.pluginmanager.register(KnownFailures(config), "endian-baseline")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if SPEC not in config.stash and _needs_the_engine(config.option):
        raise pytest.UsageError(
            f"--endian={config.option.endian} came too late to leave this little-endian "
            "interpreter: give it on the command line or in addopts, and load the plugin by its "
            "entry point or with -p, not from a conftest file"
        )


def pytest_report_header(config: pytest.Config) -> list[str]:
    spec = config.stash.get(SPEC, None)
    if not (spec or config.option.endian):
        return []
    from . import header

    native = header.native() if spec is None or spec.machine == "native" else []
    return [*native, *(spec.header if spec else ())]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    marker = item.get_closest_marker("endian")
    if marker is None:
        return
    given = (*marker.args, *marker.kwargs.values())
    if given not in (("big",), ("little",)) or marker.kwargs.keys() - {"order"}:
        pytest.fail(f'the endian marker takes "big" or "little", not {given!r}', pytrace=False)
    if given != (byte_order(),):
        # With a marker, the skip is reported at the test's line and not at this one.
        item.add_marker(pytest.mark.skip(reason=f"runs only on a {given[0]}-endian interpreter"))


@pytest.fixture
def same_bytes(request: pytest.FixtureRequest) -> Iterator[Callable[[object], None]]:
    """`same_bytes(value)`: under `--endian=both`, bytes or an array must match the native run."""
    from .values.same_bytes import checker

    yield from checker(request)
