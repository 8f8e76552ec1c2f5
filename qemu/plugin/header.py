"""The lines that `--endian` adds to the header of a run."""

import platform
import sys
from collections.abc import Mapping
from importlib import metadata

_LIBRARIES = ("numpy", "ml-dtypes", "onnx", "onnxruntime", "protobuf", "flatbuffers", "scipy")


def libraries(versions: Mapping[str, str]) -> list[str]:
    """A line with the versions of the libraries that matter to byte order, if there are any."""
    names = [name for name in _LIBRARIES if name in versions]
    found = ", ".join(f"{name.replace('-', '_')} {versions[name]}" for name in names)
    return [f"  with {found}"] if found else []


def native() -> list[str]:
    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return [f"endian: {platform.machine()}, {sys.byteorder}-endian, native", *libraries(versions)]
