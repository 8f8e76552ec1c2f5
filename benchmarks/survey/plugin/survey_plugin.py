"""Loaded into a surveyed project's pytest: it picks the tests, and records what they did."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import pytest

_outcomes: dict[str, str] = {}
_seconds: dict[str, float] = {}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    chosen = json.loads(Path(os.environ["SURVEY_CHOICE"]).read_bytes())
    if isinstance(chosen, int):
        items[:] = spread(sorted(items, key=lambda item: item.nodeid), chosen, order=items)
    else:
        wanted = set(chosen)
        items[:] = [item for item in items if name_of(item.nodeid) in wanted]


def name_of(nodeid: str) -> str:
    """Without addresses, or a system library's version, which some suites put in a class's name."""
    return re.sub(r"(_\d+){3}(?=::)| at 0x[0-9a-f]+", "", nodeid)


def spread(items: list[Any], most: int, order: list[Any]) -> list[Any]:
    count = min(most, len(items))
    picked = {id(items[place * len(items) // count]) for place in range(count)}
    return [item for item in order if id(item) in picked]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    name = name_of(report.nodeid)
    _seconds[name] = _seconds.get(name, 0) + report.duration
    if _outcomes.get(name, "passed") == "passed" and not hasattr(report, "context"):
        _outcomes[name] = report.outcome


def pytest_sessionfinish() -> None:
    machines = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if isinstance(module, type(sys)) else None
        if isinstance(path, str) and path.endswith(".so") and Path(path).exists():
            with Path(path).open("rb") as file:
                machines[name] = file.read(20)[18:].hex()
    result = {
        "order": sys.byteorder,
        "outcomes": _outcomes,
        "seconds": _seconds,
        "modules": machines,
    }
    Path(os.environ["SURVEY_RESULT"]).write_text(json.dumps(result))
