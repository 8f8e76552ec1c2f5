"""The rules of the layout: which way imports run, who may swap, and what gets installed."""

import ast
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT

CHAIN = ["core", "sparse", "serialization", "models", "serving", "cli"]
FOLDERS = {name: (ROOT / "endian" / name).resolve() for name in [*CHAIN, "qemu"]}

# These read the source, which is the same on both byte orders, and slow to parse on one.
pytestmark = pytest.mark.endian("little")


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level != 1:
            assert not node.level, f"{path} imports from a parent package by a relative name"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", FOLDERS)
def test_imports_run_one_way(layer):
    if layer == "qemu":
        allowed = ["qemu", "core.errors", "core.limits", "core.staging"]
    else:
        allowed = CHAIN[: CHAIN.index(layer) + 1] + ["qemu"] * (layer in ("models", "cli"))
    prefixes = tuple(f"endian.{each}." for each in [*allowed, "_lazy", "__version__"])
    wrong = [
        (path.name, name)
        for path in FOLDERS[layer].rglob("*.py")
        for name in imports(path)
        if name.startswith("endian.") and not f"{name}.".startswith(prefixes)
    ]
    assert wrong == []


@pytest.mark.parametrize("layer", ["sparse", "serialization", "models", "serving", "cli"])
def test_only_the_core_swaps(layer):
    # The probes swap as other libraries' users would, to show those libraries' faults.
    paths = [path for path in FOLDERS[layer].rglob("*.py") if path.parent.name != "library_faults"]
    # The tools above the codecs read the host's order, but only to report it or to pick a machine.
    reads_host = r"sys\.byteorder|" if layer in ("sparse", "serialization") else ""
    swap = re.compile(reads_host + r"\.byteswap\(|\.newbyteorder\(")
    assert [path.name for path in paths if swap.search(path.read_text())] == []


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(["endian", name, *path.parent.relative_to(folder).parts])
        for name, folder in FOLDERS.items()
        for path in folder.rglob("*.py")
    }
    assert set(listed) == found | {"endian"}


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, endian.cli, endian.serialization; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
