"""A cached image is whole, and of the same state of its suite as the others in use."""

import shutil

import pytest

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.archive import package_index, refresh_indexes
from endian.qemu.debian.suites import CROSS_COMPILER, host_architecture
from endian.qemu.images import cached_image, ensure_image, in_one_state, recipe
from endian.qemu.images.request import request_for
from endian.settings import load_settings

pytestmark = pytest.mark.endian("little")


def move_on(mirror):
    mirror.add("python3", version="3.99.0-1")
    mirror.add("python3-numpy", version="2")
    mirror.publish()


def test_work_starts_again_when_the_suite_moves_under_it(mirror, settings):
    ensure_image(settings)
    ensure_image(settings, architecture=host_architecture())
    move_on(mirror)

    def prepare():
        base, listed = ensure_image(settings), package_index(settings).get("python3")
        run = ensure_image(settings, ["python3-numpy"])
        images = (base, run, ensure_image(settings, architecture=base.host))
        return {listed.version, *(image.packages["python3"] for image in images)}

    assert in_one_state(settings, prepare) == {"3.99.0-1"}


def test_an_image_that_two_requests_share_says_what_each_asked_for(mirror, settings):
    mirror.add("tool", depends="library")
    mirror.add("library")
    mirror.publish()
    first = ensure_image(settings, [], ["tool"])
    second = ensure_image(settings, ["sed"], ["library", "tool"])
    assert (second.id, second.requested_host) == (first.id, ("library", "tool"))
    assert cached_image(settings, ["sed"], "s390x", ["library", "tool"]) == second


def test_a_suite_that_never_stops_moving_is_an_error(mirror, settings):
    def work():
        mirror.add("sed", version=str(len(mirror.requests)))
        mirror.publish()
        refresh_indexes(settings)

    with pytest.raises(HostError, match="changed 3 times"):
        in_one_state(settings, work)


def test_offline_an_earlier_image_serves_unless_python_has_moved_on(mirror, settings, capsys):
    first = ensure_image(settings, ["python3-onnx"])
    mirror.add("python3-onnx", version="2")
    mirror.publish()
    refresh_indexes(settings)
    mirror.faults[".deb"] = ["cut"] * 100
    assert ensure_image(settings, ["python3-onnx"]) == first
    assert "cannot be renewed" in capsys.readouterr().err
    move_on(mirror)
    refresh_indexes(settings)
    with pytest.raises(HostError, match="cannot get"):
        ensure_image(settings, ["python3-onnx"])


@pytest.mark.parametrize(
    "lost", ["root/usr/share/sed/s390x", "root/bin", "root/etc", "tools/usr", "qemu-s390x", "mount"]
)
def test_an_image_is_rebuilt_with_no_download(mirror, settings, lost):
    mirror.add_compiler()
    mirror.publish()
    image = ensure_image(settings)
    before = sorted(image.folder.rglob("*"))
    path = image.folder / lost
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    mirror.requests.clear()
    assert ensure_image(settings) == image
    assert (sorted(image.folder.rglob("*")), mirror.requests) == (before, [])


def test_only_what_was_lost_everywhere_is_downloaded_again(mirror, settings):
    image = ensure_image(settings)
    lost = {path.stat().st_ino for path in (image.emulator, image.root / "usr/share/sed/s390x")}
    for path in [path for path in settings.cache_dir.rglob("*") if path.lstat().st_ino in lost]:
        path.unlink()
    mirror.requests.clear()
    assert ensure_image(settings).emulator.read_bytes() == b"#!s390x"
    assert sorted(name.partition("_")[0] for name in mirror.downloads()) == ["qemu-user", "sed"]


def test_a_cache_with_no_seals_is_rebuilt(mirror, settings):
    image = ensure_image(settings)
    for path in cache.store(settings).glob("*/.*.seal"):
        path.unlink()
    assert ensure_image(settings) == image
    assert cache.intact(image.folder)


def test_a_lock_holds_what_a_colleague_may_need_and_says_what_it_lacks(mirror, cli):
    for name in ("libatomic1", "gcc-base", CROSS_COMPILER, "g++", "git"):
        mirror.add(name, depends="gcc-base")
    mirror.publish()
    assert cli("image", "lock").code == 0
    mirror.add("tar")
    mirror.publish()
    locked = load_settings()
    assert recipe.resolvable(locked, request_for(locked, ["libatomic1"], [CROSS_COMPILER]))
    assert not recipe.resolvable(locked, request_for(locked, ["git"]))
    image = ensure_image(locked, ["libatomic1"])
    assert ("gcc-base" in image.packages, "tar" in image.packages) == (True, False)
