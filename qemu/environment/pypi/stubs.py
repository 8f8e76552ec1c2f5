"""Wheels that hold only metadata. They show uv the packages that come from no index."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement


def write_stub(
    folder: Path, name: str, version: str, requires: Iterable[Requirement] = (), python: str = ">=3"
) -> Path:
    """Write a stub into `folder`. Its build number makes it win over an index's pure wheel."""
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}", *(f"Requires-Dist: {each}" for each in requires)]
    path = folder / f"{stem}-9999-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
    return path
