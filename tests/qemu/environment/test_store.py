"""Unpacking wheels and source releases into the cache."""

import os
import stat
import tarfile
import zipfile

import pytest

from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.pypi.settings import IndexSettings
from endian.qemu.environment.userbase.store import Store
from tests.qemu.environment.packages import wheel, write

# Packages are unpacked only on the host.
pytestmark = pytest.mark.endian("little")


def archive_with_a_script(folder, name):
    """An executable `run`, and then a plain `notes`."""
    write(folder, {"run": "#!/bin/sh\n", "notes": "text"})
    (folder / "run").chmod(0o755)
    path = wheel(folder, "a", "1") if name.endswith(".whl") else folder / name
    if name.endswith(".tar.gz"):
        with tarfile.open(path, "w:gz") as archive:
            for member in ("run", "notes"):
                archive.add(folder / member, f"a/{member}")
    else:
        with zipfile.ZipFile(path, "a") as archive:
            for member in ("run", "notes"):
                archive.write(folder / member, f"a/{member}")
    return Link(path.as_uri())


@pytest.mark.parametrize("name", ["a-1.tar.gz", "a-1.zip", "a-1-py3-none-any.whl"])
def test_unpacking_obeys_the_umask_and_never_changes_it(tmp_path, monkeypatch, name):
    link = archive_with_a_script(tmp_path, name)
    store = Store(tmp_path / "store", PythonIndexes(IndexSettings))
    umask, changes = os.umask, []
    # Even for a moment: other threads are making files.
    monkeypatch.setattr(os, "umask", lambda mask: changes.append(mask) or umask(mask))
    before = umask(0o027)
    try:
        folder = store.wheel(link) / "a" if name.endswith(".whl") else store.source(link)
    finally:
        after = umask(before)
    modes = [stat.S_IMODE((folder / member).stat().st_mode) for member in ("run", "notes")]
    assert (modes, after, changes) == ([0o750, 0o640], 0o027, [])
