"""The pytest plugin: `--endian`, and the `endian` marker."""

import sys

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("endian", "byte order")
    group.addoption("--endian", choices=("native", "big", "both"))
    group.addoption("--endian-image", metavar="NAME")
    group.addoption("--endian-backend", metavar="NAME")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", 'endian(order): run this test only on a "big" or a "little"-endian interpreter'
    )
    if config.getoption("endian") in ("big", "both") and sys.byteorder != "big":
        raise pytest.UsageError("--endian: this interpreter is little-endian")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        marker = item.get_closest_marker("endian")
        if marker and marker.args[0] != sys.byteorder:
            item.add_marker(pytest.mark.skip(reason=f"needs a {marker.args[0]}-endian host"))
