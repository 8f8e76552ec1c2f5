"""Bytecode for the store's packages, written once and at native speed."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from endian.qemu import cache
from endian.qemu.images import Image, bytecode_folder
from endian.qemu.images.bytecode import bytecode_name, compile_files, worth_compiling
from endian.qemu.images.image import tool_command
from endian.qemu.project.host import installed_in
from endian.qemu.project.store import link_tree
from endian.qemu.settings import Settings

# pytest rewrites the assertions of every module of a plugin's distribution, which for Hypothesis
# takes most of a minute under emulation. This uses pytest's private functions; if they change, it
# fails, and the guest does the rewriting itself.
_REWRITE = """
import gc, sys, types
gc.disable()
site, package, output = sys.argv[1:]
sys.path.append(site)
from pathlib import Path
from _pytest.assertion import rewrite
state = types.SimpleNamespace(trace=lambda text: None)
for source in Path(package).rglob("*.py"):
    if b"assert" in (text := source.read_bytes()) or b"import" in text:
        pyc = Path(output, source.relative_to(package).parent, source.stem + rewrite.PYC_TAIL)
        pyc.parent.mkdir(parents=True, exist_ok=True)
        try:
            stat, code = rewrite._rewrite_test(source, None)
        except SyntaxError:
            continue
        rewrite._write_pyc(state, code, stat, pyc)
"""


def share_bytecode(packages: Sequence[str], site: Path, image: Image, settings: Settings) -> None:
    """Give `site`, which holds links to the files of `packages`, their bytecode in `image`."""
    python = image.tools / f"usr/bin/python{image.python_version}"
    if not python.exists():
        return
    pytest = installed_in([site]).get("pytest")

    def compiled(package: Path) -> Path:
        def fill(folder: Path) -> None:
            names = [str(path.relative_to(package)) for path in package.rglob("*.py")]
            jobs = [
                (f"{package}/{n}", f"{folder}/{bytecode_name(n, image.python_version)}", n)
                for n in filter(worth_compiling, names)
            ]
            compile_files(image.tools, image.host, image.python_version, jobs)

        return cache.publish(package.with_name(f"{package.name}.{image.suite}"), fill)

    def rewritten(package: Path) -> Path:
        def fill(folder: Path) -> None:
            command = [*tool_command(image.tools, image.host, python), "-S", "-P", "-Xutf8", "-c"]
            subprocess.run(
                [*command, _REWRITE, site, package, folder],
                env={"PYTHONHOME": str(image.tools / "usr"), "PYTHONPYCACHEPREFIX": str(prefix)},
                capture_output=True,
                check=False,
            )

        name = f"{package.name}.{image.suite}.pytest-{pytest and pytest.version}"
        return cache.publish(package.with_name(name), fill)

    prefix = bytecode_folder(image, settings)
    mirror = prefix / site.relative_to("/")
    if (mirror / ".complete").exists():
        return
    folders = list(map(Path, packages))
    plugins = [f for f in folders if any(p.is_pytest_plugin for p in installed_in([f]).values())]
    with cache.writing(prefix), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        mirror.mkdir(parents=True, exist_ok=True)
        for folder in pool.map(compiled, folders):
            link_tree(folder, mirror)
        for folder in pool.map(rewritten, plugins if pytest else ()):
            link_tree(folder, mirror)
        (mirror / ".complete").touch()
