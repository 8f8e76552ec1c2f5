import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from endian.qemu import cache
from endian.qemu.images.image import open_image
from endian.qemu.images.request import request_for
from endian.settings import Settings, load_settings
from tests.qemu.container.jail import jailed
from tests.qemu.debian.mirror import SUITE, Mirror


@pytest.fixture
def no_settings(tmp_path, monkeypatch):
    """An empty working folder, and none of the developer's own settings."""
    for name in list(os.environ):
        if name.startswith("ENDIAN_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    folder = tmp_path / "mon projet é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ENDIAN_CACHE_DIR", str(tmp_path / "caché dir"))
    return folder


@pytest.fixture(scope="session")
def key():
    pysequoia = pytest.importorskip("pysequoia")
    return pysequoia.Tsk.generate("Test archive")


@pytest.fixture
def mirror(key, no_settings, tmp_path, monkeypatch):
    """A mirror that the settings name and trust."""
    from endian.qemu import fetch
    from endian.qemu.debian import suites

    served = Mirror(key)
    served.add_base()
    for names in suites.PACKAGE_SETS.values():
        for name in names:
            served.add(name)
    served.publish()
    (tmp_path / "keyring.asc").write_text(str(key.extract_certificate()))
    monkeypatch.setenv("ENDIAN_KEYRING", str(tmp_path / "keyring.asc"))
    monkeypatch.setenv("ENDIAN_MIRROR", served.url)
    monkeypatch.setenv("ENDIAN_IMAGE", SUITE)
    # The host's apt may have a proxy.
    (tmp_path / "apt/apt.conf.d").mkdir(parents=True)
    (tmp_path / "apt/start.conf").write_text(f'Dir::Etc "{tmp_path}/apt";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt/start.conf"))
    monkeypatch.setattr(fetch, "RETRY_PAUSES", (0, 0))
    yield served
    served.close()


@pytest.fixture
def settings(mirror):
    return load_settings()


@pytest.fixture(scope="session")
def jail():
    if subprocess.run([*jailed(), "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this host denies user namespaces")
    return jailed


@pytest.fixture(scope="session")
def roomy():
    """A folder for whole images: in memory if it can be, as CI's disks are slow."""
    memory = os.statvfs("/dev/shm") if os.access("/dev/shm", os.W_OK) else None
    fits = memory and not memory.f_flag & os.ST_NOEXEC and memory.f_bavail * memory.f_bsize > 4e9
    with tempfile.TemporaryDirectory(dir="/dev/shm" if fits else None) as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def real(roomy):
    """The smallest real image, copied into a cache of its own that tests may abuse."""
    from endian.qemu.images.build import build

    usual = replace(load_settings(), debian_packages=(), lock=None)
    image = build(usual, request_for(usual))
    settings = Settings(cache_dir=roomy / "caché dir", image=usual.image)
    shutil.copytree(image.folder, cache.store(settings) / "images" / image.id, symlinks=True)
    cache.seal(cache.store(settings) / "images" / image.id)
    return SimpleNamespace(settings=settings, image=open_image(settings, image.id), usual=usual)


@pytest.fixture
def endian_run(real, no_settings):
    """The start of an `endian run` command line that uses the `real` image."""
    script = (
        "import os, sys; from endian.cli import main, _images;"
        "from endian.qemu.images.image import open_image;"
        f"os.environ['ENDIAN_CACHE_DIR'] = {str(real.settings.cache_dir)!r};"
        f"_images.default_image = lambda settings, twin: open_image(settings, {real.image.id!r});"
        "sys.exit(main())"
    )
    return lambda backend="auto": [
        *(sys.executable, "-c", script),
        *("run", "--bare", "--backend", backend, "--"),
    ]
