"""From an empty cache to the first passing big-endian test, beside the usual way to get there.

The usual way is mmdebstrap, then `apt-get install` under emulation. It takes minutes, and needs
root and mmdebstrap. It runs in a user namespace with a binfmt_misc of its own, and is handed its
emulator for nothing. `--no-baseline` leaves it out.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

from benchmarks.harness import report
from endian.qemu.debian.archive import usable_mirrors
from endian.qemu.guest import default_packages
from endian.qemu.sandbox import linux, namespaces
from endian.settings import load_settings

PROJECT = """
[project]
name = "sample"
version = "1"
dependencies = ["flatbuffers", "ml_dtypes", "numpy", "onnx"]
"""
TEST = """
import numpy, onnx

def test_big_endian():
    assert numpy.uint16(1).tobytes() == b"\\0\\1"
    assert onnx.TensorProto.FLOAT == 1
"""
USUAL_WAY = """
set -e
suite=$1 root=$2 mirror=$3 project=$4; shift 4
mmdebstrap --mode=root --variant=apt --architectures=s390x --skip=check/qemu \\
    --aptopt='Acquire::Check-Valid-Until "false"' "$suite" "$root" "deb $mirror $suite main"
cp /etc/hosts "$root/etc/"
cp "$project/test_sample.py" "$root/root/"
mount --rbind /dev "$root/dev"
mount --rbind /proc "$root/proc"
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin LANG=C.UTF-8
chroot "$root" apt-get update
chroot "$root" apt-get install --yes --no-install-recommends "$@"
chroot "$root" python3 -m pytest /root/test_sample.py
"""


def until_passed(command, **options):
    start = time.perf_counter()
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode or " 1 passed" not in done.stdout:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-3000:]}")
    return time.perf_counter() - start


def emulate_privately(emulator):
    namespaces._unshare_as_root()
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_SLAVE)
    linux.mount("tmpfs", "/proc/sys/fs", "tmpfs")
    namespaces._register("/proc/sys/fs/binfmt_misc", str(emulator))


def main():
    settings = load_settings()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # apt downloads as another user.
        project = folder / "project"
        project.mkdir()
        (project / "pyproject.toml").write_text(PROJECT)
        (project / "test_sample.py").write_text(TEST)
        # The host's other pytest plugins would be mirrored too; the baseline has none of them.
        plugins = {entry.dist.name for entry in entry_points(group="pytest11")}
        env = os.environ | {
            "ENDIAN_CACHE_DIR": str(folder / "cache"),
            "ENDIAN_OMIT": " ".join(plugins - {"endian", "pytest-xdist"}),
        }
        ours = until_passed([sys.executable, "-m", "pytest", "--endian=big"], cwd=project, env=env)

        if "--no-baseline" in sys.argv or os.geteuid() != 0 or not shutil.which("mmdebstrap"):
            print(f"cold start: {ours:.1f} s, with no baseline")
            return
        emulator = next(folder.glob("cache/store-*/images/*/qemu-s390x"))
        arguments = [settings.image, folder / "root", usable_mirrors(settings)[0], project]
        usual = until_passed(
            ["sh", "-c", USUAL_WAY, "sh", *arguments, *default_packages(settings, sets=())],
            preexec_fn=lambda: emulate_privately(emulator),
        )
        report("empty cache to first passing test, against mmdebstrap", ours, usual, speedup=10)


if __name__ == "__main__":
    main()
