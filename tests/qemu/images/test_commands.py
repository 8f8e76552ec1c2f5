"""`endian image` and `endian doctor`."""

import json
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest

from endian.cli._images import project_root
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.images import ensure_image
from tests.qemu.debian.mirror import MTIME

pytestmark = pytest.mark.endian("little")


def tool(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return name


def listed(cli):
    return json.loads(cli("image", "list", "--json").out)["images"]


def test_build_and_list(mirror, cli):
    assert cli("image", "list").out.startswith("0 images")
    assert cli("image", "build", "--twin").code == 0
    assert [image["packages"]["python3-numpy"] for image in listed(cli)] == ["1.0-1"] * 2
    assert "numpy onnx" in cli("image", "list").out


def test_only_refresh_moves_to_newer_packages(mirror, cli):
    def sed(*options):
        return json.loads(cli("image", "build", "--json", *options).out)["images"][0]["packages"][
            "sed"
        ]

    assert sed() == "1.0-1"
    mirror.add("sed", version="2")
    mirror.publish()
    assert [sed(), sed("--refresh"), sed()] == ["1.0-1", "2", "2"]


def test_remove_keeps_what_other_images_use(mirror, settings, cli):
    kept, gone = ensure_image(settings), ensure_image(settings, ["python3-numpy"])
    assert cli("image", "remove", gone.id[:8]).out.startswith(f"removed {gone.id}")
    assert [image["id"] for image in listed(cli)] == [kept.id]
    mirror.requests.clear()
    assert ensure_image(settings, ["python3-numpy"]).id == gone.id
    assert mirror.downloads() == ["python3-numpy_1.0-1_s390x.deb"]
    assert cli("image", "remove", "tiny").code == 0
    assert not list(cache.store(settings).glob("packages/[!.]*"))


@pytest.mark.parametrize("name", ["nonesuch", "", "..", "/"])
def test_remove_refuses_an_unknown_name(mirror, settings, cli, name):
    ensure_image(settings)
    assert cli("image", "remove", name).code == 2
    assert len(listed(cli)) == 1


def test_remove_all_spares_what_is_not_ours(mirror, settings, cli):
    ensure_image(settings)
    (settings.cache_dir / "notes.txt").write_text("mine")
    assert cli("image", "remove", "--all").code == 0
    assert [path.name for path in settings.cache_dir.glob("[!.]*")] == ["notes.txt"]


def unpacked(archive, folder):
    """The archive's root, by way of two other implementations of the format."""
    copy = ["--insecure-policy", "copy", "-q", f"oci-archive:{archive}", "oci:layout:image"]
    subprocess.run([tool("skopeo"), *copy], cwd=folder, check=True)
    unpack = ["unpack", "--rootless", "--image", "layout:image", "bundle"]
    subprocess.run([tool("umoci"), *unpack], cwd=folder, check=True)
    return folder / "bundle/rootfs"


def test_export_is_read_by_skopeo_and_umoci(mirror, cli, no_settings, tmp_path):
    assert cli("image", "export", "--tag", "example.org/big").code == 0
    archive = no_settings / "endian-tiny.tar"
    for transport in ("oci-archive", "docker-archive"):
        facts = subprocess.check_output([tool("skopeo"), "inspect", f"{transport}:{archive}"])
        assert (json.loads(facts)["Os"], json.loads(facts)["Architecture"]) == ("linux", "s390x")
    # The layout names the image by its tag, as Docker's own archives do.
    subprocess.run(["skopeo", "inspect", f"oci-archive:{archive}:tiny"], check=True)
    root = unpacked(archive, tmp_path)
    assert (root / "usr/share/sed/s390x").read_text() == "sed 1.0-1"
    assert (root / "bin/python").stat().st_mode & 0o777 == 0o755
    assert (root / "bin/python").stat().st_mtime == MTIME
    assert (root / "usr/lib/python3/dist-packages/endian/qemu/cache.py").is_file()
    assert not any("qemu-user" in name for name in mirror.downloads())


def test_export_needs_nothing_of_linux_and_is_reproducible(
    mirror, cli, no_settings, tmp_path, monkeypatch
):
    assert cli("image", "export", "-o", "linux.tar").code == 0
    monkeypatch.setenv("ENDIAN_CACHE_DIR", str(tmp_path / "other"))
    monkeypatch.setattr(sys, "platform", "darwin")
    mirror.requests.clear()
    assert cli("image", "export", "-o", "other.tar").code == 0
    assert not any("amd64" in path or "arm64" in path for path in mirror.requests)
    assert (no_settings / "linux.tar").read_bytes() == (no_settings / "other.tar").read_bytes()
    result = cli("run", "--", "true")
    assert (result.code, "endian image export" in result.err) == (3, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "no/such.tar"], "no/such.tar: No such"),
        *[(["--tag", tag], "not an image name") for tag in ("A B", "a..b", "a:b:c", "a//b")],
    ],
)
def test_export_checks_its_options_first(mirror, cli, options, message):
    result = cli("image", "export", *options)
    assert (result.code, message in result.err, mirror.requests) == (2, True, [])


@pytest.mark.slow
def test_an_exported_root_runs_big_endian_python(real, cli, roomy, monkeypatch):
    monkeypatch.chdir(roomy)
    monkeypatch.setattr("endian.qemu.guest._OPTIONAL_SETS", {})
    assert cli("image", "export", "-o", "big.tar").code == 0
    folder = cache.store(real.settings) / "images/exported"
    (folder / "mount").mkdir(parents=True)
    unpacked(roomy / "big.tar", roomy).rename(folder / "root")
    shutil.copy(real.image.emulator, folder)
    container = Container(replace(real.image, folder=folder), real.settings)
    code = "import sys; sys.path.append('/usr/lib/python3/dist-packages');"
    code += "import endian, numpy; print(endian.__file__, numpy.uint16(1).tobytes().hex())"
    done = container.capture(Launch(["python3", "-IS", "-c", code]))
    assert done.stdout == b"/usr/lib/python3/dist-packages/endian/__init__.py 0001\n"


def test_a_named_environment_is_used_outside_any_project(no_settings):
    def root(**options):
        return project_root(Namespace(**{"bare": False, "python": None} | options))

    assert (root(), root(python="env"), root(python="env", bare=True)) == (None, Path.cwd(), None)


def checks(text):
    return {check["name"]: check for check in json.loads(text)["checks"]}


def test_doctor_on_a_new_host(mirror, cli):
    result = cli("doctor", "--json")
    assert result.code == 0
    assert checks(result.out)["mirror"]["status"] == "ok"
    assert checks(result.out)["backend proot"]["status"] == "untried"


def test_doctor_finds_a_mirror_that_is_down(mirror, cli):
    mirror.faults["InRelease"] = [403]
    result = cli("doctor")
    assert (result.code, "HTTP 403" in result.out) == (3, True)
    assert cli("doctor", "--offline").code == 0


@pytest.mark.parametrize("machine", ["riscv64", "ppc64le"])
def test_a_host_that_debian_has_no_tools_for_is_refused(no_settings, cli, monkeypatch, machine):
    system = os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((*system[:4], machine)))
    result = cli("doctor", "--offline")
    assert result.code == 3
    assert f"this host's CPU is {machine}; images run on amd64, arm64, s390x" in result.out


# As under WSL2, a seccomp listener exists already. The kernel's version is no help either.
LIKE_WSL2 = """
import os, subprocess, sys, threading
from endian.cli import main
from endian.qemu.sandbox import guard, seccomp
subprocess._USE_VFORK = False  # Before Python 3.11.4, vfork keeps the thread below from running.
listener = seccomp.hold_program_starts(under_proot=False)
threading.Thread(target=guard.serve, args=(listener, ("/",), 0, False), daemon=True).start()
system = os.uname()
os.uname = lambda: os.uname_result((*system[:2], "custom+", *system[3:]))
sys.exit(main(["doctor", "--json", "--offline"]))
"""


def test_doctor_says_when_files_cannot_be_traced(no_settings, cli):
    assert checks(cli("doctor", "--json", "--offline").out)["file tracing"]["status"] == "ok"
    found = checks(subprocess.check_output([sys.executable, "-c", LIKE_WSL2]))
    assert (found["file tracing"]["status"], found["host"]["status"]) == ("no", "ok")
    assert "WSL2" in found["file tracing"]["detail"] and "custom+" in found["host"]["detail"]


def test_doctor_where_namespaces_are_denied(real, jail, no_settings, monkeypatch):
    monkeypatch.setenv("ENDIAN_CACHE_DIR", str(real.settings.cache_dir))
    monkeypatch.setenv("ENDIAN_IMAGE", real.image.suite)
    command = [sys.executable, "-m", "endian", "doctor", "--json", "--offline"]
    report = subprocess.check_output([*jail("--deny-namespaces"), *command])
    assert json.loads(report)["backend"] == "proot"
    assert "allow user namespaces" in checks(report)["backend namespace"]["detail"]
    assert "s390x, big-endian" in checks(report)["guest"]["detail"]
