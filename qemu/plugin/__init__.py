"""The part of endian that runs inside the user's pytest, natively or in a guest.

It needs only Python 3.10 and pytest 7.2. Its modules import each other by relative names, because
`endian test` loads this folder as `_endian_plugin` into an interpreter that does not have endian.
The engine imports the protocol from here, so this file must not import pytest.

PYTEST_DONT_REWRITE: otherwise pytest warns if this package was imported before it started.
"""

from typing import Any


def pytest_addhooks(pluginmanager: Any) -> None:
    # For a name in `pytest_plugins`, pytest would first search every distribution's entry points.
    pluginmanager.import_plugin(f"{__name__}.hooks")
