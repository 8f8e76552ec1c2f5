"""A folder through which the guest imports endian, but none of the host's other packages."""

import os
from importlib.util import find_spec
from pathlib import Path

import endian
from endian.qemu import cache
from endian.qemu.images import Image
from endian.qemu.images.bytecode import bytecode_folder, bytecode_name, can_compile, compile_files
from endian.settings import Settings

# An editable install keeps these outside the package's own folder.
_MAPPED = ("qemu", "serialization", "sparse")
# Guests do not import these folders, so they get no bytecode in advance.
_HOST_ONLY = {
    "container",
    "debian",
    "engine",
    "environment",
    "images",
    "lint",
    "runners",
    "sandbox",
}


def package_parts() -> dict[str, Path]:
    """Map each entry of the `endian` package to its real path."""
    home = Path(endian.__file__).resolve().parent
    parts = {path.name: path for path in home.iterdir() if path.name != "__pycache__"}
    for name in _MAPPED:
        if (spec := find_spec(f"endian.{name}")) and spec.origin:
            parts[name] = Path(spec.origin).resolve().parent
    return parts


def support_files() -> dict[str, str]:
    """Return what an installer would add: the command, and metadata that names the plugin."""
    record = f"lib/endian-{endian.__version__}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: endian\nVersion: {endian.__version__}\n"
    return {
        "bin/endian": '#!/bin/sh\nexec python3 -P -m endian "$@"\n',
        f"{record}/METADATA": metadata,
        f"{record}/entry_points.txt": "[pytest11]\nendian = endian.qemu.plugin\n",
    }


def installed_files() -> dict[str, bytes]:
    """Return endian's files for an exported image, by their paths in its root."""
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
    """Return a folder that holds `lib`, for the guest's sys.path, and `bin`, for its PATH."""
    start = Path(__file__).with_name("guest_start.py").read_text()

    def fill(folder: Path) -> None:
        (folder / "lib/endian").mkdir(parents=True)
        for name, path in parts.items():
            (folder / "lib/endian" / name).symlink_to(path)
        for name, text in support_files().items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        (folder / "lib/_endian_start.py").write_text(start)
        (folder / "bin/endian").chmod(0o755)

    name = f"endian-{cache.digest(endian.__version__, parts, start)}"
    folder = cache.scratch(settings) / image.id / name
    if not cache.intact(folder):
        cache.publish_sealed(folder, fill)
        if can_compile(image):
            _compile(folder / "lib", image, bytecode_folder(image, settings))
    return folder


def _compile(folder: Path, image: Image, prefix: Path) -> None:
    sources = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = set(folders) - _HOST_ONLY
        sources += [f"{parent}/{name}" for name in names if name.endswith(".py")]
    version = image.python_version
    jobs = [(source, f"{prefix}{bytecode_name(source, version)}", source) for source in sources]
    with cache.writing(prefix):
        compile_files(image.tools, image.host, version, jobs, editable=True)
