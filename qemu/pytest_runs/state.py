"""What the plugin and its machinery both need to know of this process."""

from typing import Literal

import pytest

# What `same_bytes` does in this process ("record" or "compare"), and in which folder.
VALUES = pytest.StashKey[tuple[str, str]]()


def byte_order() -> Literal["big", "little"]:
    """Measured, because `sys.byteorder` can be patched."""
    return "big" if memoryview(b"\0\1").cast("H")[0] == 1 else "little"
