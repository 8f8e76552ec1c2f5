"""The keys of a model's tensors, which are the same in every format."""

from endian.core.errors import LimitError
from endian.core.limits import Limits
from endian.serialization.stored import Entry

# Room for the keys of a small file, which may well be longer than the file.
_ALLOWANCE = 1 << 20


class Catalogue:
    """Collects what a file's index finds."""

    def __init__(self, file_size: int, limits: Limits) -> None:
        self._initializers: list[Entry] = []
        self._others: list[Entry] = []
        self._room = limits.max_expansion * file_size + _ALLOWANCE

    def path(self, parent: str | None, step: str) -> str:
        """`step` under `parent`, or at the top if that is None."""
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
        """Main-graph initializers come first, so that they always keep their own names."""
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


def node_step(first_output: str, name: str, op_type: str) -> str:
    return first_output or name or op_type
