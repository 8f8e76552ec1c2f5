"""A folder that gives the guest endian itself, and nothing else of the host's packages."""

from importlib.util import find_spec
from pathlib import Path

import endian
from endian.qemu import cache
from endian.qemu.images import Image
from endian.qemu.images.bytecode import byte_compile
from endian.settings import Settings

# An editable install keeps these outside the package's own folder.
_MAPPED = ("qemu", "serialization", "sparse")
_FOR_THE_HOST = ("container", "debian", "environment", "images", "lint", "sandbox")


def package_parts() -> dict[str, Path]:
    """Each entry of the `endian` package, and where it really is."""
    home = Path(endian.__file__).resolve().parent
    parts = {path.name: path for path in home.iterdir() if path.name != "__pycache__"}
    for name in _MAPPED:
        if (spec := find_spec(f"endian.{name}")) and spec.origin:
            parts[name] = Path(spec.origin).resolve().parent
    return parts


def support_files() -> dict[str, str]:
    """What an installer would add: the command, and the record by which pytest finds the plugin."""
    record = f"lib/endian-{endian.__version__}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: endian\nVersion: {endian.__version__}\n"
    return {
        "bin/endian": '#!/bin/sh\nexec python3 -P -m endian "$@"\n',
        f"{record}/METADATA": metadata,
        f"{record}/entry_points.txt": "[pytest11]\nendian = endian.qemu.plugin\n",
    }


def installed_files() -> dict[str, bytes]:
    """endian as an exported image holds it, by paths in the root."""
    site, files = "usr/lib/python3/dist-packages", {}
    for name, part in package_parts().items():
        for path in [part] if part.is_file() else part.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                inside = Path(name, path.relative_to(part)).as_posix()
                files[f"{site}/endian/{inside}"] = path.read_bytes()
    for name, text in support_files().items():
        place = name.replace("lib", site, 1) if name.startswith("lib/") else f"usr/{name}"
        files[place] = text.encode()
    return files


def ensure_shim(image: Image, settings: Settings, parts: dict[str, Path]) -> Path:
    """Holds `lib`, for the guest's sys.path, and `bin`, for its PATH."""
    home = parts["__init__.py"].parent
    start = Path(__file__).with_name("guest_start.py").read_text()

    def fill(folder: Path) -> None:
        package = folder / "lib/endian"
        package.parent.mkdir()
        if all((home / name).resolve() == parts[name] for name in _MAPPED):
            package.symlink_to(home)
        else:
            package.mkdir()
            for name, path in parts.items():
                (package / name).symlink_to(path)
        for name, text in support_files().items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        (folder / "lib/_endian_start.py").write_text(start)
        (folder / "bin/endian").chmod(0o755)

    name = f"endian-{cache.digest(endian.__version__, parts, start)}"
    folder = cache.scratch(settings) / image.id / name
    if not cache.intact(folder):
        cache.publish_sealed(folder, fill)
        byte_compile(image, settings, [folder / "lib"], skip=_FOR_THE_HOST)
    return folder
