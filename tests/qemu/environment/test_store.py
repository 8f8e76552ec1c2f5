"""Unpacking wheels and source releases into the cache, and noticing damage there."""

import errno
import os
import stat
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from endian import HostError
from endian.qemu import cache
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.userbase.assembly import UserBaseParts, assemble
from endian.qemu.environment.userbase.store import Store
from endian.settings import Settings
from tests.qemu.environment.packages import TARGET, install, wheel, write

# Packages are unpacked only on the host.
pytestmark = pytest.mark.endian("little")


@pytest.fixture
def store(tmp_path, public):
    return Store(tmp_path / "store", PythonIndexes(tmp_path, HostPackages([]), str(tmp_path)))


@pytest.mark.parametrize("name", ["a-1.tar.gz", "a-1.zip"])
def test_unpacking_keeps_scripts_executable_and_obeys_the_umask(tmp_path, store, name):
    write(tmp_path, {"run": "#!/bin/sh\n", "notes": "text"})
    (tmp_path / "run").chmod(0o755)
    is_zip = name.endswith(".zip")
    path = tmp_path / name
    with zipfile.ZipFile(path, "w") if is_zip else tarfile.open(path, "w:gz") as archive:
        for member in ("run", "notes"):
            (archive.write if is_zip else archive.add)(tmp_path / member, f"a/{member}")
    before = os.umask(0o027)
    try:
        folder = store.source(Link(path.as_uri()))
    finally:
        os.umask(before)
    modes = [stat.S_IMODE((folder / member).stat().st_mode) for member in ("run", "notes")]
    assert modes == [0o750, 0o640]


@pytest.mark.parametrize(("name", "link"), [("../outside", ""), ("a/link", "../../outside")])
def test_an_archive_that_leads_out_of_its_folder_is_refused(tmp_path, store, name, link):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
    with tarfile.open(tmp_path / "a-1.tar.gz", "w:gz") as archive:
        archive.addfile(member)
    with pytest.raises(HostError, match=r"is damaged: .* leads out of the archive"):
        store.source(Link((tmp_path / "a-1.tar.gz").as_uri()))
    assert not any(tmp_path.rglob("outside"))


def test_a_truncated_file_is_replaced(tmp_path, store):
    link = Link(wheel(tmp_path, "a", "1").as_uri())
    module = store.wheel(link, TARGET) / "a/__init__.py"
    os.truncate(module, 4)
    store.wheel(link, TARGET)
    assert module.read_text() == "version = '1'\n"


def test_a_failure_to_read_is_not_blamed_on_the_cache(tmp_path, monkeypatch):
    source = str(write(tmp_path, {"theirs.py": ""}) / "theirs.py")
    monkeypatch.setattr(os, "access", lambda path, mode: str(path) != source)  # root reads all.

    def refused(path):
        def fill(folder):
            raise PermissionError(errno.EACCES, "Permission denied", path)

        with pytest.raises(HostError) as error:
            cache.publish(tmp_path / "cache/entry", fill)
        return str(error.value)

    assert refused(source) == f"cannot read {source}: Permission denied"
    assert refused(str(tmp_path / "cache/new")).startswith("cannot write to")


def test_environments_with_the_same_files_share_one_copy(tmp_path, store):
    def copy(name, code):
        site = tmp_path / name / "lib/python3/site-packages"
        site.mkdir(parents=True)
        files = {"a/code.py": code, "../../../bin/tool": f"#!{tmp_path}/{name}/bin/python\n"}
        install(site, "a", "1", files=files)
        return store.host_copy(HostPackages([site]).packages["a"], shared=True)

    assert copy("one", "x = 1") == copy("two", "x = 1") != copy("edited", "x = 2")


def test_a_script_whose_entry_point_cannot_be_imported_is_skipped(tmp_path):
    text = "[console_scripts]\nbad = my-app.cli:main\ngood = my_app.cli:main\n"
    install(tmp_path / "package", "a", "1", info={"entry_points.txt": text})
    image = SimpleNamespace(python_version="3.14", tools=tmp_path)
    parts = UserBaseParts([str(tmp_path / "package")])
    base = assemble(parts, tmp_path / "bases", image, Settings(cache_dir=tmp_path))
    assert [path.name for path in (base / "bin").iterdir()] == ["good"]
