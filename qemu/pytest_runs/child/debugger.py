"""Spares a session the import of pdb, which with asyncio takes a tenth of its emulated start.

pytest imports pdb only to replace its `set_trace`. That is done here, once something imports it.
"""

import sys
from types import SimpleNamespace
from typing import Any

import pytest

# A later pytest may want more of pdb.
_UNKNOWN_PYTEST = (10,)


def import_on_demand(config: pytest.Config) -> None:
    hooks: list[Any] = config.hook.pytest_configure.get_hookimpls()
    debugging = next((each for each in hooks if each.plugin_name == "debugging"), None)
    if not debugging or pytest.version_tuple >= _UNKNOWN_PYTEST:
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
    sys.modules["_endian_start"].patches.wanted["pdb"] = hand_over  # That is `guest_start`.
