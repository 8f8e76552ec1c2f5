"""The Python that runs a project's tests natively. It need not be the one that runs endian."""

import os
import platform
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Interpreter:
    """Plain data, so that one process can describe itself to another."""

    prefix: str
    version: str
    """In full, as in 3.10.13."""
    path: tuple[str, ...]
    """Its `sys.path`."""

    @classmethod
    def current(cls) -> "Interpreter":
        return cls(sys.prefix, platform.python_version(), tuple(sys.path))

    @property
    def site_folders(self) -> list[str]:
        """The folders of its packages. Each changes when one is installed or removed."""
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        return [p for p in self.path if p and (p.endswith("-packages") or p in given)]
