"""What is left out on s390x. A test that the native run did not clear is run."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_FILE = "left-out.json"


class LeftOut(NamedTuple):
    tests: Collection[str]
    # The paths of those that need not even be imported.
    files: Collection[str]
    # The functions that need not be collected, each by its node id without parameters.
    functions: Collection[str]


def left_out(records: Path) -> LeftOut:
    path = records / _FILE
    return LeftOut(*map(set, json.loads(path.read_bytes()) if path.exists() else ((), (), ())))


def _unneeded(cases: Mapping[str, Sequence[str]], selected: set[str]) -> list[str]:
    """The functions whose tests were all left out or deselected."""
    if selected.difference(*cases.values()):  # A plugin renamed or made one later.
        return []
    return [function for function, ids in cases.items() if selected.isdisjoint(ids)]


class Choice:
    """Made once all native processes have saved what they recorded."""

    def __init__(
        self,
        records: Path,
        root: Path,
        native: Mapping[str, str],
        failed_last: Collection[str],
        cases: Mapping[str, Sequence[str]],
    ) -> None:
        causes: dict[str, str | None] = {}
        files: dict[str, str | None] = {}
        for path in records.glob("reached-*"):
            for known, more in zip((causes, files), json.loads(path.read_bytes()), strict=True):
                known |= {name: known.get(name) or cause for name, cause in more.items()}
        self.selected: dict[str, str] = {}
        for name, outcome in native.items():
            if outcome != "passed":
                self.selected[name] = f"{outcome} natively"
            elif cause := causes.get(name, "not watched"):
                self.selected[name] = cause
            elif name in failed_last:
                self.selected[name] = "failed last time"
        self.tests = [name for name in native if name not in self.selected]
        # A file outside the root directory has no such path, so it stays.
        cleared, needed = (
            {str(root / name.partition("::")[0]) for name in names}
            for names in (self.tests, self.selected)
        )
        unneeded = [path for path in cleared - needed if not files.get(path, "not watched")]
        functions = _unneeded(cases, {n for n in self.selected if "::" in n})
        (records / _FILE).write_text(json.dumps(LeftOut(self.tests, unneeded, functions)))

    def lines(self, *, verbose: bool) -> Iterator[str]:
        total = len(self.tests) + len(self.selected)
        yield (
            f"--endian-select=bytes: {len(self.tests)} of {total} test(s) left out on s390x, "
            "since natively they reached nothing that depends on byte order"
        )
        if verbose:
            yield from (f"  left out: {name}" for name in self.tests)
            yield from (f"  selected for {why}: {name}" for name, why in self.selected.items())
        elif counts := Counter(self.selected.values()).most_common():
            yield "  selected for: " + ", ".join(f"{why} ({count})" for why, count in counts)
