"""Every private interface of pytest, Hypothesis and Python that the plugin relies on.

If one has changed, the run stops with a message that names it. Only those that merely save time
or add detail are skipped instead, as their docstrings say.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:  # The compile server uses this module, and need not import all of pytest.
    import pytest


def _require(owner: object, *names: str) -> None:
    for name in names:
        if not hasattr(owner, name):
            import pytest

            raise pytest.UsageError(
                f"endian needs {type(owner).__name__}.{name}, which pytest {pytest.__version__} "
                f"on Python {sys.version.split()[0]} does not have; upgrade endian"
            )


def redirect_report(config: "pytest.Config", file: IO[str]) -> None:
    """Send pytest's own report to `file`. What tests print under `-s` still goes to the user."""
    writer = config.get_terminal_writer()
    _require(writer, "_file", "hasmarkup")
    writer._file, writer.hasmarkup = file, False


def omit_last_line(reporter: Any) -> None:
    """Leave out the line of totals, which the engine prints for all runs together."""
    _require(reporter, "summary_stats")
    reporter.summary_stats = lambda: None


def is_terminal_reporter(plugin: object) -> bool:
    """Recognise the terminal reporter by its name, as its class is public only from pytest 8.4."""
    return any(base.__name__ == "TerminalReporter" for base in type(plugin).__mro__)


def before_imports(hook: Callable[[str], object]) -> Callable[[], None]:
    """Call `hook` before each import, until the result is called.

    If `hook` returns true, it has put the module in place. A finder would run too late for that.
    """
    machinery: Any = importlib._bootstrap
    _require(machinery, "_find_and_load_unlocked")
    load = machinery._find_and_load_unlocked

    def loading(name: str, *more: Any) -> Any:
        return sys.modules[name] if hook(name) else load(name, *more)

    machinery._find_and_load_unlocked = as_part_of_importlib(loading)
    return lambda: setattr(machinery, "_find_and_load_unlocked", load)


def as_part_of_importlib(function: Any) -> Any:
    """Give a function importlib's file name, so that tracebacks and warnings pass over it."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def before_rewriting(config: "pytest.Config", prepare: Callable[[Path, Path], bool]) -> None:
    """Let `prepare` write a module's rewritten bytecode when pytest finds none that is current.

    pytest then checks that file as it would its own. If pytest works in another way, or a plugin
    has changed how it rewrites assertions, this does nothing and the run is only slower.
    """
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    names = ("AssertionRewriter", "rewrite_asserts", "_rewrite_test", "_read_pyc")
    if not all(hasattr(rewrite, name) for name in names):
        return
    read = rewrite._read_pyc

    def is_standard() -> bool:
        methods = vars(rewrite.AssertionRewriter).values()
        parts = [*methods, rewrite.rewrite_asserts, rewrite._rewrite_test]
        own = all(p.__globals__ is vars(rewrite) for p in parts if isinstance(p, FunctionType))
        return own and not config.getini("enable_assertion_pass_hook")

    def read_or_prepare(source: Path, pyc: Path, *more: Any, **options: Any) -> Any:
        code = read(source, pyc, *more, **options)
        if code is None and is_standard() and prepare(source, pyc):
            return read(source, pyc, *more, **options)
        return code

    rewrite._read_pyc = read_or_prepare


def rewriter() -> Callable[[Path, Path], None]:
    """Return a function that writes a module's rewritten bytecode, as pytest would.

    If pytest works in another way it raises, and the guest then rewrites the module itself.
    """
    rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")

    def write(source: Path, pyc: Path) -> None:
        if pyc.name.endswith(rewrite.PYC_TAIL) and not rewrite._read_pyc(source, pyc):
            stamp, code = rewrite._rewrite_test(source, None)
            rewrite._write_pyc(SimpleNamespace(trace=lambda text: None), code, stamp, pyc)

    return write


def replace_system_random(urandom: Callable[[int], bytes]) -> None:
    """Replace the source from which `secrets` and NumPy's `default_rng()` get their bytes."""
    random: Any = importlib.import_module("random")
    _require(random, "_urandom")
    random._urandom = urandom


def print_hypothesis_example(test: Any) -> None:
    """Make a Hypothesis test print its `reproduce_failure` line when it fails.

    If Hypothesis works in another way, this does nothing, and reruns draw their own examples.
    """
    settings = getattr(test, "_hypothesis_internal_use_settings", None)
    if settings is not None:
        test._hypothesis_internal_use_settings = type(settings)(settings, print_blob=True)
