"""The lines that `--endian` adds to pytest's header and summary."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from endian.core.errors import printable
from endian.qemu.pytest_runs.state import byte_order

LIBRARIES = ("numpy", "ml-dtypes", "onnx", "onnxruntime", "protobuf", "flatbuffers", "scipy")


def machine() -> str:
    return f"{platform.machine()}, {byte_order()}-endian"


def libraries(versions: Mapping[str, str]) -> list[str]:
    """A line with the versions of the libraries that matter to byte order, if there are any."""
    found = [f"{name.replace('-', '_')} {versions[name]}" for name in LIBRARIES if name in versions]
    return [f"  with {', '.join(found)}"] if found else []


def native() -> list[str]:
    versions = {}
    for name in LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return [f"endian: {machine()}, native", *libraries(versions)]


def write_section(terminal: Any, title: str, lines: Sequence[str]) -> None:
    if lines:
        terminal.write_sep("=", title)
    for line in lines:
        for part in line.split("\n"):
            terminal.write_line(printable(part))
