"""Give each tensor of a model a unique key. The rules are the same in every format."""

from collections.abc import Sequence

from endian.core.errors import LimitError
from endian.core.limits import Limits
from endian.serialization.stored import Entry

# Room for the keys of a small file, which may well be longer than the file.
_ALLOWANCE = 1 << 20


class Catalogue:
    """Collects the tensors that are found in a file, and gives them their keys."""

    def __init__(self, file_size: int, limits: Limits) -> None:
        self._initializers: list[Entry] = []
        self._others: list[Entry] = []
        self._room = limits.max_expansion * file_size + _ALLOWANCE

    def path(self, parent: str | None, step: str) -> str:
        """Return the path of `step` under `parent`, which is None for the main graph."""
        if parent is None:
            return step
        # A long name is stored once, but repeated in the path of everything beneath it.
        self._room -= len(parent) + len(step)
        if self._room < 0:
            raise LimitError(
                "the tensors' keys are many times longer than the file; raise the limit with "
                "Limits(max_expansion=...) or --max-expansion"
            )
        return f"{parent}::{step}"

    def add(self, entry: Entry, *, initializer: bool) -> None:
        """Add a tensor. Main-graph initializers come first, so they keep their own names."""
        (self._initializers if initializer else self._others).append(entry)

    def keyed(self) -> dict[str, Entry]:
        names = {entry.path for entry in self._initializers}
        found: dict[str, Entry] = {}
        uses: dict[str, int] = {}
        for entry in self._initializers + self._others:
            key = entry.path
            while key in found or (key != entry.path and key in names):
                uses[entry.path] = uses.get(entry.path, 1) + 1
                key = f"{entry.path}#{uses[entry.path]}"
            found[key] = entry
        return found


def node_key_part(outputs: Sequence[str], name: str, op_type: str) -> str:
    """Return the part of a key that stands for a node: its first output, if it has one."""
    return outputs[0] if outputs and outputs[0] else name or op_type
