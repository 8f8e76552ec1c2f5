"""Bit-exact tensors on either byte order.

Stored bytes are little-endian; arrays handed to callers are in native order.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this is imported before `pytest.main`.
"""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.core.blocks import BlockType
    from endian.core.byteorder import native
    from endian.core.codec import from_bytes, to_bytes
    from endian.core.errors import (
        EndianError,
        HostError,
        LimitError,
        MalformedError,
        UnsupportedError,
    )
    from endian.core.limits import Limits
    from endian.core.types import ElementType

__version__ = "0.2.0"

__all__ = [
    "BlockType",
    "ElementType",
    "EndianError",
    "HostError",
    "LimitError",
    "Limits",
    "MalformedError",
    "UnsupportedError",
    "from_bytes",
    "native",
    "to_bytes",
]

# Lazy, because pytest imports this package on every run to load the plugin.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        ".core.blocks": ["BlockType"],
        ".core.byteorder": ["native"],
        ".core.codec": ["from_bytes", "to_bytes"],
        ".core.errors": [
            "EndianError",
            "HostError",
            "LimitError",
            "MalformedError",
            "UnsupportedError",
        ],
        ".core.limits": ["Limits"],
        ".core.types": ["ElementType"],
        ".models": [],
        ".serialization": [],
        ".serving": [],
        ".sparse": [],
    },
)
