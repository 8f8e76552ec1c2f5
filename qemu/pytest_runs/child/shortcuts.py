"""Work that pytest does for every session, which is slow under emulation and can be spared."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import pytest

# A later pytest may work otherwise.
_UNKNOWN_PYTEST = (10,)


def import_pdb_on_demand(config: pytest.Config) -> None:
    """pytest imports it, and asyncio with it, only to replace its `set_trace`."""
    hooks: list[Any] = config.hook.pytest_configure.get_hookimpls()
    debugging = next((each for each in hooks if each.plugin_name == "debugging"), None)
    start_up = sys.modules.get("_endian_start")  # That is `guest_start`, in a container.
    if not (debugging and start_up) or pytest.version_tuple >= _UNKNOWN_PYTEST:
        return
    configure = debugging.function
    stand_in: Any = SimpleNamespace(set_trace=None)

    def configure_without_pdb(config: pytest.Config) -> None:
        sys.modules.setdefault("pdb", stand_in)
        try:
            configure(config)
        finally:
            if sys.modules["pdb"] is stand_in:
                del sys.modules["pdb"]

    def hand_over(pdb: Any) -> None:
        pdb.set_trace = stand_in.set_trace or pdb.set_trace

    debugging.function = configure_without_pdb
    start_up.patches.wanted["pdb"] = hand_over


@contextmanager
def short_search_for_fixtures(config: pytest.Config) -> Iterator[None]:
    """pytest examines thousands of names in its own modules. Meanwhile `dir` lists only a few."""
    modules = [
        vars(each)
        for each in config.pluginmanager.get_plugins()
        if type(each) is ModuleType and each.__name__.startswith("_pytest.")
        if "__dir__" not in vars(each) and pytest.version_tuple < _UNKNOWN_PYTEST
    ]
    for names in modules:
        names["__dir__"] = partial(_possible_fixtures, names)
    try:
        yield
    finally:
        for names in modules:
            del names["__dir__"]


def _possible_fixtures(names: dict[str, Any]) -> list[str]:
    """A fixture is an object of pytest's, or before 8.4 a function with an attribute."""
    return [
        name
        for name, value in names.items()
        if (vars(value) if type(value) is FunctionType else "Fixture" in type(value).__name__)
    ]
