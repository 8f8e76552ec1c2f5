"""What a build makes of packages."""

import json
import lzma
import marshal
import os
import random
import shutil
import subprocess
import tarfile

import pytest

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.seek import read_sorted_member
from endian.qemu.debian.suites import host_architecture
from endian.qemu.engine.guests import Description
from endian.qemu.images import ensure_image, host_emulator
from endian.qemu.images.lookup import find_or_build
from endian.qemu.images.request import request_for
from tests.qemu.debian.mirror import MTIME, PYTHON, tar

pytestmark = pytest.mark.endian("little")


def test_a_root_has_the_closure_and_the_hosts_emulator(mirror, settings):
    mirror.add("app", {"bin/app": b"#!app", "usr/share/man/app.1": b""}, depends="lib (>= 2)")
    mirror.add(
        "lib", {"usr/share/doc/lib/copyright": b"c", "usr/share/doc/lib/x": b""}, version="2"
    )
    mirror.publish()
    image = ensure_image(settings, ["app"])
    assert (image.packages["app"], image.packages["lib"]) == ("1.0-1", "2")
    assert (image.architecture, image.python_version) == ("s390x", PYTHON)
    assert (image.root / "usr/share/lib/s390x").read_text() == "lib 2"
    assert str((image.root / "bin").readlink()) == "usr/bin"
    status = (image.root / "usr/bin/app").stat()
    assert (status.st_mode & 0o7777, status.st_mtime) == (0o755, MTIME)  # The setuid bit is gone.
    assert [path.name for path in image.root.glob("usr/share/[dm][oa][cn]/**/*.*")] == []
    assert [path.name for path in image.root.glob("usr/share/doc/lib/*")] == ["copyright"]
    assert image.emulator.read_bytes() == b"#!s390x"


def test_the_hosts_own_emulator_is_extracted_on_demand(mirror, settings):
    names = {f"usr/bin/qemu-{cpu}": cpu.encode() for cpu in ("aarch64", "s390x", "x86_64")}
    mirror.add("qemu-user", names)
    mirror.publish()
    image = ensure_image(settings)
    path = host_emulator(settings, image)
    mirror.requests.clear()
    assert (host_emulator(settings, image), mirror.requests) == (path, [])
    assert (path.read_text(), image.emulator.read_text()) == (os.uname().machine, "s390x")


def test_a_warm_cache_needs_no_mirror_and_a_variant_shares_files(mirror, settings):
    first = ensure_image(settings)
    mirror.requests.clear()
    assert ensure_image(settings) == first
    assert ensure_image(settings, ["bash"]).id == first.id
    assert mirror.requests == []
    variant = ensure_image(settings, ["python3-numpy"])
    assert mirror.requests == ["pool/main/python3-numpy_1.0-1_s390x.deb"]
    assert (variant.root / "usr/bin/python3").samefile(first.root / "usr/bin/python3")


def test_bytecode_is_written_for_all_but_tests(mirror, settings):
    mirror.add_compiler()
    mirror.publish()
    site = ensure_image(settings).root / "usr/lib/python3/dist-packages"
    (compiled,) = site.rglob("*.pyc")
    assert compiled == site / f"__pycache__/answer.cpython-{PYTHON.replace('.', '')}.pyc"
    content = compiled.read_bytes()
    assert content[4:12] == bytes(4) + MTIME.to_bytes(4, "little")
    code = marshal.loads(content[16:])
    exec(code, module := {})
    assert module["VALUE"] == 42
    assert code.co_filename == "/usr/lib/python3/dist-packages/answer.py"


def test_alternatives_and_links_work_from_outside(mirror, settings):
    script = b"update-alternatives --install /usr/lib/b.so b \\\n /usr/lib/blas/b.so 10"
    members = {
        "usr/lib/blas/b.so": b"blas",
        "usr/lib/absolute": "/lib/blas/b.so",
        "usr/lib/hard": {"type": tarfile.LNKTYPE, "linkname": "./usr/lib/blas/b.so"},
        "usr/lib/device": {"type": tarfile.CHRTYPE},
    }
    mirror.add("blas", members, postinst=script)
    mirror.publish()
    lib = ensure_image(settings, ["blas"]).root / "usr/lib"
    assert [(lib / name).read_text() for name in ("b.so", "absolute", "hard")] == ["blas"] * 3
    assert not (lib / "device").exists()


@pytest.mark.parametrize("name", ["../../../../../escaped", "usr/../../escaped", "/escaped"])
def test_a_member_outside_the_root_is_refused(mirror, settings, tmp_path, name):
    mirror.add("bad", {name: b"x"})
    mirror.publish()
    with pytest.raises(HostError, match=r"bad_1\.0-1_s390x\.deb: refused.*escaped.*outside"):
        ensure_image(settings, ["bad"])
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("prefix", ["", "../" * 20], ids=["absolute", "relative"])
def test_a_member_under_a_link_stays_in_the_root(mirror, settings, tmp_path, prefix):
    outside = tmp_path / "outside"
    outside.mkdir()
    mirror.add("door", {"usr/door": f"{prefix}{outside}", "usr/door/own": b"1"})
    mirror.add("walker", {"usr/door/other": b"2"}, depends="door")
    mirror.publish()
    root = ensure_image(settings, ["walker"]).root
    assert not list(outside.iterdir())
    assert sorted(path.name for path in (root / "usr/door").iterdir()) == ["other", "own"]
    assert (root / "usr/door").resolve().is_relative_to(root)


def test_a_loop_of_links_is_refused(mirror, settings):
    mirror.add("loop", {"usr/a": "b", "usr/b": "a", "usr/a/file": b""})
    mirror.publish()
    with pytest.raises(HostError, match="loop"):
        ensure_image(settings, ["loop"])


def test_host_packages_share_the_root_and_the_guest_wins(mirror, settings):
    host = host_architecture()
    mirror.add("tool", {"usr/bin/tool": b"guest"}, only=["s390x"], depends="as-s390x-linux-gnu")
    mirror.add("tool", {"usr/bin/tool": b"host"}, only=[host], depends="as-s390x-linux-gnu")
    mirror.add("as-s390x-linux-gnu", {"usr/bin/as": b"guest"}, only=["s390x"])
    mirror.add("as-s390x-linux-gnu", {"usr/bin/as": b"cross"}, only=[host])
    mirror.publish()
    image = ensure_image(settings, ["tool"], ["tool"])
    assert (image.root / "usr/bin/tool").read_text() == "guest"
    assert (image.root / image.host_program("tool")[1:]).read_text() == "host"
    assert (image.root / "usr/bin/as").read_text() == "cross"


def test_a_twin_comes_from_the_same_index(mirror, settings):
    mirror.add("sed", version="1.0-1+b1", only=["s390x"])
    mirror.add("grep", version="2.0-1", only=["s390x"])
    mirror.publish()
    image = ensure_image(settings)
    mirror.add("python3-numpy", version="9")
    mirror.publish()
    twin = ensure_image(settings, architecture=image.host)
    assert (twin.root / "usr/share/sed" / host_architecture()).exists()
    assert not twin.emulated
    assert not twin.emulator.exists()
    ours, theirs = (Description("", "", "", {}, each.packages) for each in (image, twin))
    assert list(ours.differences(theirs)) == ["Debian's grep is 1.0-1 there, but 2.0-1 on s390x"]
    assert mirror.requests.count("dists/tiny/InRelease") == 1


@pytest.mark.parametrize(("machine", "host"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_the_host_architecture_is_a_parameter(mirror, settings, monkeypatch, machine, host):
    monkeypatch.setattr("os.uname", lambda: type("Uname", (), {"machine": machine}))
    image = find_or_build(settings, request_for(settings))
    assert image.host == host
    assert {name for name in mirror.downloads() if "s390x" not in name} == {
        f"qemu-user_1.0-1_{host}.deb"
    }


def test_an_image_with_a_damaged_or_foreign_manifest_is_rebuilt(mirror, settings):
    image = ensure_image(settings)
    manifest = image.folder / "image.json"
    for text in ("", json.dumps({"endian-image": 2})):
        manifest.write_text(text)
        assert ensure_image(settings) == image


@pytest.mark.parametrize("lost", ["contents.json", "0"])
def test_a_cached_package_that_lost_a_file_is_fetched_again(mirror, settings, lost):
    ensure_image(settings)
    for path in cache.store(settings).glob(f"packages/*-unpacked/{lost}"):
        path.unlink()
    root = ensure_image(settings, ["python3-numpy"]).root
    assert (root / "usr/share/sed/s390x").read_text() == "sed 1.0-1"


def test_an_old_index_is_refreshed_when_its_files_are_gone(mirror, settings):
    ensure_image(settings)
    mirror.add("python3-numpy", version="2")
    mirror.publish()
    assert ensure_image(settings, ["python3-numpy"]).packages["python3-numpy"] == "2"
    assert len(list(cache.store(settings).glob("indexes/*/*"))) == 5  # Two releases, no more.


@pytest.mark.skipif(not shutil.which("xz"), reason="needs xz, to make several blocks")
def test_seeking_finds_every_member_of_a_sorted_archive():
    generator = random.Random(0)
    members = {f"f{n:02}": generator.randbytes(generator.randrange(20_000)) for n in range(30)}
    packed = subprocess.check_output(["xz", "-0", "--block-size=8192"], input=tar(members))
    for name, content in members.items():
        assert read_sorted_member(packed, f"./{name}") == content
    assert read_sorted_member(packed, "./f07x") is None
    assert read_sorted_member(b"not xz", "./f07") is None


def test_the_emulator_is_found_in_an_unsorted_archive(mirror, settings):
    members = {"usr/bin/zzz": b"", "usr/bin/qemu-s390x": b"#!late"}
    assert read_sorted_member(lzma.compress(tar(members)), "./usr/bin/qemu-s390x") is None
    mirror.add("qemu-user", members)
    mirror.publish()
    assert ensure_image(settings).emulator.read_bytes() == b"#!late"


def test_a_package_that_is_no_archive(tmp_path):
    from endian.qemu.debian.unpack import unpack

    with pytest.raises(HostError, match="not a Debian package"):
        unpack(b"<html>", tmp_path)
