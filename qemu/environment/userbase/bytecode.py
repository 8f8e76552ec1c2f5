"""Bytecode for the store's packages, written once and at native speed."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from endian.qemu import cache
from endian.qemu.environment.discovery.installed import installed_in
from endian.qemu.images import Image
from endian.qemu.images.bytecode import (
    bytecode_folder,
    bytecode_name,
    can_compile,
    compile_files,
    run_natively,
    worth_compiling,
)
from endian.qemu.links import link_tree
from endian.qemu.machine import usable_cores
from endian.settings import Settings

# pytest rewrites the assertions of every module of a plugin's distribution, which for Hypothesis
# takes most of a minute under emulation. This uses pytest's private functions; if they change, it
# fails, and the guest does the rewriting itself.
_REWRITE = """
import gc, sys, types
gc.disable()
library, site, package, output = sys.argv[1:]
sys.path = [library, *sys.path, site]
from pathlib import Path
from _pytest.assertion import rewrite
state = types.SimpleNamespace(trace=lambda text: None)
for source in Path(package).rglob("*.py"):
    pyc = Path(output, source.relative_to(package).parent, source.stem + rewrite.PYC_TAIL)
    pyc.parent.mkdir(parents=True, exist_ok=True)
    try:
        stat, code = rewrite._rewrite_test(source, None)
    except SyntaxError:
        continue
    rewrite._write_pyc(state, code, stat, pyc)
"""
# Most of the code that comes with pytest, and left to be compiled on first use.
_SELDOM_USED = re.compile(r"pygments/lexers/(?!(__init__|_mapping|diff|python)\.py)")
# A distribution with more code than this is a library, of which its plugin imports little.
_PLUGIN_BYTES = 2_500_000


def share_bytecode(packages: Sequence[str], site: Path, image: Image, settings: Settings) -> None:
    """Give `site`, which holds links to the files of `packages`, their bytecode in `image`."""
    if not can_compile(image):
        return
    pytest = installed_in([site]).get("pytest")
    python = f"{image.suite}-{image.python_version}"

    def compiled(package: Path) -> Path:
        return package.with_name(f"{package.name}.{python}")

    def compile_all(folders: list[Path], work: Path) -> None:
        """Compile the folders in one process, as starting Python takes longer than most do."""
        jobs, outputs = [], {package: work / cache.digest(package) for package in folders}
        for package, output in outputs.items():
            output.mkdir(exist_ok=True)
            for name in (str(path.relative_to(package)) for path in package.rglob("*.py")):
                if worth_compiling(name) and not _SELDOM_USED.match(name):
                    pyc = output / bytecode_name(name, image.python_version)
                    jobs.append((f"{package}/{name}", str(pyc), name))
        if jobs:
            compile_files(image.tools, image.host, image.python_version, jobs)
        for package, output in outputs.items():
            cache.publish_sealed(compiled(package), partial(link_tree, output))

    def rewritten(package: Path) -> Path:
        def fill(folder: Path) -> None:
            # The host's Python is a minimal one, so it borrows the guest's standard library.
            library = image.root / f"usr/lib/python{image.python_version}"
            paths = library, site, package, folder
            run_natively(image.tools, image.host, image.python_version, _REWRITE, *paths)

        name = f"{package.name}.{python}.rewritten-{pytest and pytest.version}"
        return cache.publish_sealed(package.with_name(name), fill)

    def link_all(library: Path) -> None:
        folders, mirror = list(map(Path, packages)), library / site.relative_to(site.parent.parent)
        mirror.mkdir(parents=True)
        due, cores = [f for f in folders if not cache.intact(compiled(f))], usable_cores()
        with TemporaryDirectory(dir=library) as work, ThreadPoolExecutor(cores) as pool:
            plugins = pool.map(rewritten, [f for f in folders if pytest and _is_plugin(f)])
            shares = [due[first::cores] for first in range(cores)]
            list(pool.map(partial(compile_all, work=Path(work)), shares))
            for folder in (*plugins, *map(compiled, folders)):
                link_tree(folder, mirror)

    library = bytecode_folder(image, settings) / site.parent.parent.relative_to("/")
    cache.publish_sealed(library, link_all)


def _is_plugin(folder: Path) -> bool:
    plugin = any(package.is_pytest_plugin for package in installed_in([folder]).values())
    return plugin and sum(path.stat().st_size for path in folder.rglob("*.py")) < _PLUGIN_BYTES
