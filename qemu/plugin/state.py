"""What all parts of the plugin need to know about this process."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import pytest

if TYPE_CHECKING:
    from .protocol import Event, SessionSpec

# In a session of the engine's: what it is to do, and the function that reports an event.
SPEC: "pytest.StashKey[SessionSpec]" = pytest.StashKey()
SEND: "pytest.StashKey[Callable[[Event], None]]" = pytest.StashKey()
# On an item: its node id in the native run.
NATIVE_ID = pytest.StashKey[str]()

_LISTINGS = ("collectonly", "showfixtures", "show_fixtures_per_test", "markers", "cacheshow")


def runs_tests(options: Any) -> bool:
    """False if pytest was only asked to print something."""
    return not any(getattr(options, name, None) for name in ("help", "version", *_LISTINGS))


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def byte_order() -> Literal["big", "little"]:
    """Measure the byte order, because `sys.byteorder` can be patched."""
    return "big" if memoryview(b"\0\1").cast("H")[0] == 1 else "little"


def module_attributes(module: object) -> dict[str, Any]:
    """A module's variables. A lazy module would load if it were asked in the usual way."""
    if not issubclass(type(module), type(pytest)):
        return {}
    attributes: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return attributes


def module_file(module: object) -> str:
    file = module_attributes(module).get("__file__")
    return file if isinstance(file, str) else ""
