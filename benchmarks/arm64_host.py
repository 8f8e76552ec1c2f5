"""endian on an arm64 host: Debian's arm64 kernel, booted under `qemu-system-aarch64`.

Inside, it runs `endian doctor`, and a test that fails only on s390x, on the backends `namespace`
and `proot`. That is an emulator in an emulator, so it is very slow. Debian's packages are unpacked
and byte-compiled beforehand, at native speed; the images are put together inside.

It needs `qemu-system-aarch64` and `mke2fs`.
"""

import argparse
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import replace
from pathlib import Path

from endian.qemu import cache
from endian.qemu.container.mounts import host_bundle
from endian.qemu.container.shim import installed_files
from endian.qemu.debian.archive import package_downloader, package_index, refresh_indexes
from endian.qemu.debian.state import cached_release
from endian.qemu.debian.suites import host_architecture, package_set, suite_named
from endian.qemu.images import bytecode
from endian.qemu.images.lookup import find_or_build
from endian.qemu.images.packages import PackageStore
from endian.qemu.images.recipe import resolve
from endian.qemu.images.request import ImageRequest
from endian.settings import load_settings

BACKENDS = ("namespace", "proot")
MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "ext4", "binfmt_misc", "overlay")
TEST = """
import struct

def test_header():
    header = struct.pack("=I", 1)
    assert header == bytes([1, 0, 0, 0])
"""
INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir /new
/busybox mount -t devtmpfs dev /new
until test -e /new/vda; do /busybox sleep 1; done
/busybox mount -t ext4 /new/vda /new
exec /busybox switch_root /new /bin/sh /steps
"""
STEPS = r"""
export PATH=/opt/endian/bin:/usr/bin:/usr/sbin HOME=/root LANG=C.UTF-8 NO_COLOR=1
busybox mount -t devtmpfs dev /dev
busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
mkdir -p /dev/shm; ln -s /proc/self/fd /dev/fd
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 10.0.2.15/24 dev eth0
busybox ip route add default via 10.0.2.2
step() {
    name=$1 code=$2 text=$3; shift 3
    { "$@"; echo "exit code $?"; } 2>&1 | tee /tmp/output
    result=MISSED
    grep -q "^exit code $code$" /tmp/output && grep -q "$text" /tmp/output && result='met   '
    echo "$result [$(uname -m)] $name"
}
calls='tar cf /tmp/a.tar -C /usr/share base-files && tar xf /tmp/a.tar -C /tmp &&
    test -r /usr/lib/s390x-linux-gnu && test ! -x /usr/bin/busybox && uname -m'
expected='s390x only'
if [ $diagnose = lines ]; then expected='first differs at test_header.py:5'; fi
cd /project
step doctor 0 'can run s390x' python -m endian doctor
for backend in $backends; do
    export ENDIAN_BACKEND=$backend
    step "$backend: a failing test and its verdict" 1 "$expected" \
        python -m endian test --endian-diagnose=$diagnose
    step "$backend: doctor, with an image" 0 "with the $backend backend" python -m endian doctor
    step "$backend: newer system calls" 0 '^s390x' python -m endian run -- sh -c "$calls"
    cp /usr/bin/busybox /tmp/busybox
    step "$backend: a program for the host is refused" 126 'refused to run' \
        python -m endian run -- sh -c '/tmp/busybox true'
done
echo 'all steps ran'
sync; busybox poweroff -f
"""


def unpack_packages(settings):
    """Return an arm64 root with a kernel, and leave in the cache what the images will need."""
    refresh_indexes(settings, ["arm64"])
    index, host = package_index(settings, "arm64"), host_architecture()
    version = re.search(r"linux-image-(\S+)", index.get("linux-image-cloud-arm64").depends)[1]
    tests = (*package_set(settings.image, "pytest"), "libstdc++6")
    find_or_build(settings, ImageRequest("s390x", host, tests))
    emulator = resolve(settings, ImageRequest("s390x", "arm64", ())).emulator
    store = PackageStore(settings, package_downloader(settings))
    store.emulator(emulator, suite_named(settings.image).emulator_path, lambda size: None)
    system = ("busybox-static", "proot", f"linux-binary-{version}", f"linux-modules-{version}")
    return find_or_build(settings, ImageRequest("arm64", host, (*tests, *system)))


def make_venv(image, root, place, requirements, files=None):
    """Make a virtual environment for arm64 at `place` in `root`, with its bytecode."""
    venv, version = root / place, image.python_version
    site = venv / f"lib/python{version}/site-packages"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to("/usr/bin/python3")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    pip += [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_28", "_2_34")]
    subprocess.run([*pip, "--python-version", version, "--target", site, *requirements], check=True)
    for name, content in (files or {}).items():
        if inside := name.partition("dist-packages/")[2]:
            (site / inside).parent.mkdir(parents=True, exist_ok=True)
            (site / inside).write_bytes(content)
    jobs = []
    for path in site.rglob("*.py"):
        compiled = path.parent / "__pycache__" / bytecode.bytecode_name(path.name, version)
        jobs.append((str(path), str(compiled), f"/{path.relative_to(root)}"))
    bytecode.compile_files(image.tools, image.host, version, jobs)


def write_disk(settings, image, root, disk, args):
    shutil.copytree(image.root, root, symlinks=True, ignore=shutil.ignore_patterns("*.ko*"))
    for name in ("indexes", "packages"):
        kept = cache.store(settings) / name
        shutil.copytree(kept, root / "cache" / kept.relative_to(settings.cache_dir))
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = [each for each in extras["qemu"] + extras["linter"] if not each.startswith("endian")]
    make_venv(image, root, "opt/endian", needed, installed_files())
    pytest = image.packages["python3-pytest"].partition("-")[0]
    make_venv(image, root, "project/.venv", [f"pytest=={pytest}"])
    (root / "project/pyproject.toml").write_text("[tool.pytest.ini_options]\n")
    (root / "project/test_header.py").write_text(TEST)

    # The machine reaches the same mirror and index as this host does.
    (root / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
    shutil.copyfile(host_bundle(), root / "etc/ssl/certs/ca-certificates.crt")
    if Path("/etc/pip.conf").exists():
        shutil.copyfile("/etc/pip.conf", root / "etc/pip.conf")
    variables = {name: os.environ[name] for name in ("PIP_INDEX_URL",) if name in os.environ}
    variables |= {
        "ENDIAN_MIRROR": cached_release(settings)[0],
        "ENDIAN_CACHE_DIR": "/cache",
        "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
    }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    choices = f"backends='{' '.join(args.backends)}' diagnose={args.diagnose}\n"
    (root / "steps").write_text(f"{exports}{choices}/bin/date -s @{int(time.time())}\n{STEPS}")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, "8G"], check=True)


def initramfs(image):
    """Return a cpio archive with busybox, and the kernel's modules in the order of loading."""
    paths = {
        path.name.partition(".")[0].replace("-", "_"): path
        for path in image.root.glob("usr/lib/modules/**/*.ko.xz")
    }
    modules = {}

    def add(name):
        if name in paths and name not in modules:  # The others are built into the kernel.
            content = lzma.decompress(paths[name].read_bytes())
            for needed in re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(","):
                add(needed.replace("-", "_"))
            modules[name] = content

    for name in MODULES:
        add(name)
    files = {f"{at:02}-{name}.ko": content for at, (name, content) in enumerate(modules.items())}
    files |= {"init": INIT.encode(), "busybox": (image.root / "usr/bin/busybox").read_bytes()}
    archive = bytearray()
    for inode, (name, content) in enumerate([*files.items(), ("TRAILER!!!", b"")], 1):
        fields = (inode, 0o100755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + f"{name}\0"
        for part in (header.encode(), content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return archive


def boot(image, folder):
    (folder / "initramfs").write_bytes(initramfs(image))
    kernel = next(path for path in image.root.rglob("vmlinuz*") if path.is_file())
    command = [
        *("qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-smp", "1", "-m", "3G"),
        *("-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", kernel, "-initrd", folder / "initramfs"),
        *("-append", "console=ttyAMA0 quiet panic=-1 mitigations=off nowatchdog"),
        *("-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe"),
        *("-netdev", "user,id=net", "-device", "virtio-net-pci,netdev=net,romfile="),
    ]
    start, lines = time.monotonic(), []
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as machine:
        for raw in machine.stdout:
            lines.append(line := raw.decode(errors="replace").rstrip())
            seconds = time.monotonic() - start
            if line.startswith(("met ", "MISSED")):
                print(f"{line}, {seconds:.0f} s after boot", flush=True)
            else:
                print(f"{seconds:6.0f} {line}", flush=True)
    if "all steps ran" not in lines:
        sys.exit("the machine stopped early")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--diagnose", choices=("verdicts", "lines"), default="verdicts")
    parser.add_argument("--downloads", type=Path, help="a folder that keeps the downloads")
    args = parser.parse_args()
    if missing := [name for name in ("qemu-system-aarch64", "mke2fs") if not shutil.which(name)]:
        sys.exit(f"this benchmark needs {' and '.join(missing)}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        downloads = (args.downloads or folder / "downloads").resolve()
        settings = replace(load_settings(), cache_dir=downloads, lock=None)
        image = unpack_packages(settings)
        write_disk(settings, image, folder / "root", folder / "disk", args)
        shutil.rmtree(folder / "root")
        boot(image, folder)


if __name__ == "__main__":
    main()
