"""Each fault gives a clear message and loses nothing, and the next run works."""

import base64
import hashlib
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from endian.qemu import cache
from endian.qemu.debian import download
from endian.qemu.images import ensure_image

pytestmark = pytest.mark.endian("little")

BUILD = [sys.executable, "-m", "endian", "image", "build"]
SED = "sed_1.0-1_s390x.deb"


def images(settings):
    return list(cache.store(settings).glob("images/[!.]*"))


def contents(root):
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in root.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize("part", ["InRelease", "Packages.xz", SED])
@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [("cut", "cut off", 3), (503, "HTTP 503", 3), ("stall", "stalled", 2), (403, "HTTP 403", 1)],
)
def test_a_failing_mirror(mirror, settings, cli, monkeypatch, part, fault, message, tries):
    part = part.replace("Packages.xz", "s390x/Packages.xz")
    mirror.faults[part] = [fault] * 9
    with monkeypatch.context() as patch:
        if fault == "stall":
            patch.setattr(download, "STALL_SECONDS", 0.25)
        result = cli("image", "build")
    assert result.code == 3
    assert all(text in result.err for text in (part, message, mirror.url, "ENDIAN_MIRROR"))
    assert len(mirror.faults.pop(part)) == 9 - tries
    assert images(settings) == []
    assert cli("image", "build").code == 0


def test_passing_faults_are_retried(mirror, settings):
    mirror.faults = {SED: ["cut", 503], "InRelease": [503]}
    assert (ensure_image(settings).root / "usr/share/sed/s390x").read_text() == "sed 1.0-1"


def test_a_404_is_final_and_what_was_downloaded_is_kept(mirror, settings, cli):
    ensure_image(settings)
    mirror.faults["numpy"] = [404]
    mirror.requests.clear()
    result = cli("image", "build")
    assert result.code == 3
    assert "python3-numpy_1.0-1_s390x.deb" in result.err
    assert "HTTP 404" in result.err
    assert cli("image", "build").code == 0
    assert SED not in mirror.downloads()


@pytest.mark.parametrize("part", ["s390x/Packages.xz", SED, "qemu-user"])
@pytest.mark.parametrize(("fault", "message"), [("flip", "SHA-256 is"), ("long", "longer than")])
def test_a_wrong_file_is_refused(mirror, settings, cli, part, fault, message):
    mirror.faults[part] = [fault]
    result = cli("image", "build")
    assert result.code == 3
    assert all(text in result.err for text in (part, "refused", message))
    assert images(settings) == []
    assert cli("image", "build").code == 0


@pytest.mark.parametrize("fault", ["stranger", "altered", "unsigned", "empty", "not pinned"])
def test_a_bad_signature_is_refused(mirror, settings, cli, monkeypatch, key, fault):
    path = "dists/tiny/InRelease"
    signed = mirror.files[path]
    if fault == "stranger":
        mirror.publish(key=type(key).generate("Stranger"))
    elif fault == "not pinned":
        monkeypatch.delenv("ENDIAN_KEYRING")
    else:
        mirror.files[path] = {
            "altered": signed.replace(b"Hash: yes", b"Hash: no"),
            "unsigned": signed[signed.index(b"Codename") : signed.index(b"-----BEGIN PGP SIGNA")],
            "empty": b"",
        }[fault]
    result = cli("image", "build")
    assert result.code == 3
    assert "InRelease: refused, as it has no good signature" in result.err
    assert mirror.requests == [path]


def test_text_around_the_signed_part_is_not_trusted(mirror, settings, cli):
    path = "dists/tiny/InRelease"
    extra = f"SHA256:\n {'0' * 64} 1 main/binary-s390x/Packages.xz\n".encode()
    mirror.files[path] = extra + mirror.files[path] + extra
    cli("image", "build")
    assert path in mirror.requests
    assert not any("0" * 64 in request for request in mirror.requests)


def test_the_bundled_keys_are_the_pinned_ones(key):
    from importlib.resources import files

    from pysequoia import Cert

    from endian.qemu.debian.release import PINNED_KEYS

    bundled = Cert.split_bytes(files("endian.qemu.debian").joinpath("keys.asc").read_bytes())
    assert {certificate.fingerprint for certificate in bundled} == set(PINNED_KEYS)


def test_another_suites_release_is_refused(mirror, cli):
    mirror.publish(codename="ancient")
    assert "refused, as it describes ancient" in cli("image", "build").err


def test_an_unknown_suite(mirror, cli):
    result = cli("image", "build", "--image", "froky")
    assert result.code == 3
    assert "such as forky" in result.err


def test_an_expired_index_gives_a_warning(mirror, cli):
    mirror.publish(header="Valid-Until: Sat, 01 Jan 2000 00:00:00 UTC\n")
    result = cli("image", "build")
    assert result.code == 0
    assert "warning: the mirror's index expired on 2000-01-01" in result.err


def test_a_mirrors_password_is_sent_and_never_shown(mirror, cli):
    mirror.faults[SED] = [403]
    result = cli("image", "build", "--mirror", mirror.url.replace("//", "//me:s%40cret@"))
    assert mirror.logins == {f"Basic {base64.b64encode(b'me:s@cret').decode()}"}
    assert mirror.url in result.err
    assert "cret" not in result.err


def test_a_mirror_in_a_folder(mirror, cli, tmp_path):
    for path, content in mirror.files.items():
        (tmp_path / "mon miroir é" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mon miroir é" / path).write_bytes(content)
    assert cli("image", "build", "--mirror", f"file://{tmp_path}/mon miroir é").code == 0
    assert mirror.requests == []


KILLED_BUILD = """
import os, sys
from endian.cli import main
def hook(event, arguments):
    if event == sys.argv[1] and sys.argv[2] in str(arguments):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main(["image", "build"])
"""
STAGES = {
    "index": ("os.rename", "indexes/tiny"),
    "release": ("os.rename", "/Release"),
    "download": ("open", "-unpacked.part"),
    "unpacking": ("os.utime", "-unpacked"),
    "package": ("os.rename", "-unpacked"),
    "emulator": ("os.rename", "-emulator"),
    "bytecode": ("os.rename", "-python3."),
    "hard links": ("os.link", "root/usr/share/sed"),
    "symbolic links": ("os.symlink", "root/bin"),
    "image": ("os.rename", "/images/"),
    "request": ("os.rename", "/requests/"),
}


@pytest.mark.parametrize("stage", STAGES)
def test_kill_at_each_stage(mirror, settings, cli, monkeypatch, tmp_path, stage):
    mirror.add_compiler()
    mirror.publish()
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, *STAGES[stage]])
    assert killed.returncode == -signal.SIGKILL
    assert len(images(settings)) == (stage == "request")
    assert cli("image", "build").code == 0
    (recovered,) = images(settings)
    assert not [path for path in cache.store(settings).glob("*/.*.part") if path.is_dir()]
    monkeypatch.setenv("ENDIAN_CACHE_DIR", str(tmp_path / "clean"))
    assert cli("image", "build").code == 0
    assert contents(recovered) == contents(tmp_path / "clean/store-1/images" / recovered.name)


def test_ctrl_c_does_not_wait_for_a_stalled_mirror(mirror, settings):
    mirror.faults[SED] = ["stall"]
    with subprocess.Popen(BUILD, stderr=subprocess.PIPE) as build:
        while SED not in mirror.downloads() and build.poll() is None:
            time.sleep(0.01)
        build.send_signal(signal.SIGINT)
        assert b"Traceback" not in build.communicate(timeout=10)[1]
    assert build.returncode == 130
    assert images(settings) == []


def test_four_builds_at_once_download_each_file_once(mirror, settings):
    mirror.add("extra")
    mirror.publish()
    options = [[], [], ["--package", "extra"], ["--package", "bash"]]
    builds = [subprocess.Popen([*BUILD, *more], stdout=subprocess.DEVNULL) for more in options]
    assert [build.wait() for build in builds] == [0] * 4
    assert set(Counter(mirror.downloads()).values()) == {1}
    assert [(i / "root/usr/share/sed/s390x").read_text() for i in images(settings)] == [
        "sed 1.0-1"
    ] * 2


@pytest.mark.parametrize("size", ["8k", "1m"], ids=["index", "unpacking"])
def test_a_full_disk(mirror, settings, jail, size):
    mirror.add("sed", {"usr/share/big": random.Random(0).randbytes(2 << 20)}, only=["s390x"])
    mirror.publish()
    settings.cache_dir.mkdir()
    # The disk lasts as long as the jail does, so the listing is made inside it.
    script = '"$@"; echo "exit $?"; find "$ENDIAN_CACHE_DIR" -name "*.part" -o -name image.json'
    command = [*jail("--small-disk", settings.cache_dir, size), "sh", "-c", script, "sh", *BUILD]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "exit 3\n"
    assert "No space left on device; free some space" in result.stderr


def test_a_read_only_cache_serves_what_it_has(mirror, settings, jail, cli):
    assert cli("image", "build").code == 0
    command = [*jail("--read-only", settings.cache_dir), *BUILD]
    assert subprocess.run(command, capture_output=True).returncode == 0
    result = subprocess.run([*command, "--package", "sed"], capture_output=True, text=True)
    assert result.returncode == 3
    assert "Read-only file system" in result.stderr
    assert "ENDIAN_CACHE_DIR" in result.stderr


def test_a_cache_that_is_a_file(mirror, settings, cli):
    settings.cache_dir.touch()
    result = cli("image", "build")
    assert result.code == 3
    assert "ENDIAN_CACHE_DIR" in result.err


@pytest.mark.parametrize(
    ("terminal", "variables", "escapes", "colour"),
    [
        (True, {}, True, True),
        (True, {"NO_COLOR": "1"}, True, False),
        (True, {"CI": "true"}, False, False),
        (False, {"FORCE_COLOR": "1"}, False, False),
    ],
)
def test_progress_suits_where_it_is_shown(mirror, terminal, variables, escapes, colour):
    plain = {k: v for k, v in os.environ.items() if k not in ("CI", "NO_COLOR", "FORCE_COLOR")}
    reader, writer = os.openpty() if terminal else os.pipe()
    env = {**plain, "TERM": "xterm", **variables}
    shown = b""
    with subprocess.Popen(BUILD, stdout=subprocess.DEVNULL, stderr=writer, env=env):
        os.close(writer)
        with os.fdopen(reader, "rb", buffering=0) as stream:
            try:
                while chunk := stream.read(4096):
                    shown += chunk
            except OSError:  # A terminal's way to say that its last writer has gone.
                pass
    assert b"endian: building the tiny image for s390x" in shown
    assert (b"\x1b[" in shown, b"\x1b[3" in shown) == (escapes, colour)
