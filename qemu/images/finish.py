"""What Debian's maintainer scripts would have done to a root."""

import subprocess
from contextlib import suppress

from endian.qemu.images.image import Image, start_up_path
from endian.qemu.images.tree import Tree

# Containers put the host's files over most of these.
_ETC = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "etc/hosts": b"127.0.0.1 localhost\n::1 localhost\n",
    "etc/resolv.conf": b"",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
}
# Where OpenSSL looks for certificates. These links belong to the package of its command.
TLS_LINKS = {
    "usr/lib/ssl/cert.pem": "../../../etc/ssl/certs/ca-certificates.crt",
    "usr/lib/ssl/certs": "../../../etc/ssl/certs",
}


def add_standard_files(root: Tree) -> None:
    root.files = _ETC | root.files
    root.folders |= {"etc/ssl/certs", "tmp"}
    root.alternatives["usr/bin/python"] = "/usr/bin/python3"


def finish(image: Image) -> None:
    """Add the certificate links, the start-up file and the loader's cache to a written root."""
    for name, target in TLS_LINKS.items():
        (image.root / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (image.root / name).symlink_to(target)
    mount_point = image.root / start_up_path(image.python_version)
    mount_point.parent.mkdir(parents=True, exist_ok=True)
    mount_point.touch()
    # ctypes finds libraries through ld.so.cache. ldconfig is static, so it needs no container.
    ldconfig = image.root / "usr/sbin/ldconfig"
    if ldconfig.exists():
        command = [image.emulator, ldconfig] if image.emulated else [ldconfig]
        # A host that cannot run it cannot run the image either, and says so then.
        with suppress(OSError):
            subprocess.run([*command, "-X", "-r", image.root], env={}, capture_output=True)
        (image.root / "var/cache/ldconfig/aux-cache").unlink(missing_ok=True)
