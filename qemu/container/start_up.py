"""The .pth file that sets up each Python in a guest. Unlike variables, it works under `-I`."""

import shutil
from pathlib import Path

from endian.qemu import cache
from endian.qemu.images import Image
from endian.qemu.images.image import start_up_path
from endian.settings import Settings


def ensure_start_up(
    image: Image,
    settings: Settings,
    *,
    shim: Path,
    bytecode: Path,
    packages: Path | None,
    root: Path | None,
) -> Path:
    """Return a folder that holds the .pth file, at the path that it has in a root.

    `root` is given for the backend `direct`, which cannot mount the file into the image. The
    folder's usr is then a Python prefix of its own, which links to the image's libraries.
    """
    version = image.python_version
    ldconfig = [f"{root}/usr/sbin/ldconfig", "-pC", f"{image.root}/etc/ld.so.cache"] if root else []
    sites = [f"{packages}/lib/python{version}/site-packages"] if packages else []
    scratch = cache.scratch(settings) / image.id
    own = [f"{root}/", f"{scratch}/start-"] if root else ["/usr/lib/"]
    fixed = (*own, f"{cache.store(settings)}/")
    arguments = (sites, fixed, str(root or ""), ldconfig, not image.emulated)
    line = (
        f"import sys; sys.pycache_prefix = sys.pycache_prefix or {str(bytecode)!a}; "
        f"sys.path.append({str(shim / 'lib')!a}); "
        f"import _endian_start; _endian_start.install{arguments!a}\n"
    )

    def fill(folder: Path) -> None:
        (folder / start_up_path(version)).parent.mkdir(parents=True)
        (folder / start_up_path(version)).write_text(line)
        if root:
            (folder / "usr/bin").mkdir()
            for name in ("python", "python3", f"python{version}"):
                shutil.copy(root / "usr/bin/python3", folder / "usr/bin" / name)
            for name in ("include", "lib", "share"):
                (folder / "usr" / name).symlink_to(root / "usr" / name)

    return cache.publish_sealed(scratch / f"start-{cache.digest(line)}", fill)
