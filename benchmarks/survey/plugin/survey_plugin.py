"""Loaded into a surveyed project's pytest: it picks the tests, and records what they did."""

import json
import os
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
        items[:] = [item for item in items if item.nodeid in wanted]


def spread(items: list[Any], most: int, order: list[Any]) -> list[Any]:
    count = min(most, len(items))
    picked = {id(items[place * len(items) // count]) for place in range(count)}
    return [item for item in order if id(item) in picked]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if _outcomes.get(report.nodeid, "passed") == "passed" and not hasattr(report, "context"):
        _outcomes[report.nodeid] = report.outcome
    _seconds[report.nodeid] = _seconds.get(report.nodeid, 0) + report.duration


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
