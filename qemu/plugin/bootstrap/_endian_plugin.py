"""The plugin's folder as a package, for an interpreter that does not have endian.

The name differs from endian's own, so `import endian` in a test finds the project's copy or fails.
"""

from pathlib import Path
from typing import Any

__path__ = [str(Path(__file__).parent.parent)]


def pytest_addhooks(pluginmanager: Any) -> None:
    pluginmanager.import_plugin(f"{__name__}.hooks")
