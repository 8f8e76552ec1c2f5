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
# Where OpenSSL looks for certificates. Debian ships these links with the openssl command.
_TLS_LINKS = {
    "usr/lib/ssl/cert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "usr/lib/ssl/certs": "/etc/ssl/certs",
}


def add_standard_files(root: Tree, python_version: str) -> None:
    root.files = _ETC | {start_up_path(python_version): b""} | root.files
    root.links = _TLS_LINKS | root.links
    root.folders |= {"etc/ssl/certs", "tmp"}
    root.alternatives["usr/bin/python"] = "/usr/bin/python3"


def write_loader_cache(image: Image) -> None:
    """Write ld.so.cache, through which ctypes finds libraries."""
    ldconfig = image.root / "usr/sbin/ldconfig"  # It is static, so it needs no container.
    if ldconfig.exists():
        command = [image.emulator, ldconfig] if image.emulated else [ldconfig]
        # A host that cannot run it cannot run the image either, and says so then.
        with suppress(OSError):
            subprocess.run([*command, "-X", "-r", image.root], env={}, capture_output=True)
        (image.root / "var/cache/ldconfig/aux-cache").unlink(missing_ok=True)
