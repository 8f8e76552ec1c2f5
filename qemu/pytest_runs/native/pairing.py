"""Which native test is which test of another run, where their ids depend on byte order."""

import json
import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

# The node ids of each function's tests, in the order of its parameters.
Cases = Mapping[str, Sequence[str]]


class Census:
    """Sees each test as it is collected, before plugins deselect, shuffle or rename it."""

    def __init__(self) -> None:
        self.items: dict[str, list[pytest.Item]] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        function = getattr(item, "originalname", item.name)
        self.items.setdefault(f"{item.parent and item.parent.nodeid}::{function}", []).append(item)

    def cases(self) -> Cases:
        return {name: [item.nodeid for item in items] for name, items in self.items.items()}


class NativeCensus(Census):
    def __init__(self, records: Path) -> None:
        super().__init__()
        self._records = records

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        yield
        # xdist's workers all collect the same, and must not write one file at once.
        (own := self._records / f"cases-{os.getpid()}").write_text(json.dumps(self.cases()))
        own.replace(self._records / "cases.json")


def native_cases(records: Path) -> Cases:
    path = records / "cases.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def pair(here: Cases, native: Cases) -> dict[str, str]:
    """The native id of each test that has another here.

    The same ids in another order come from a set of parameters, so they are left alone.
    """
    found: dict[str, str] = {}
    for function, ours in here.items():
        theirs = native.get(function, ())
        if len(ours) == len(theirs) and set(ours) != set(theirs):
            found |= {a: b for a, b in zip(ours, theirs, strict=True) if a != b}
    return found
