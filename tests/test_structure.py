"""The rules of the layout: which way imports run, who may swap, and what gets installed."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests import source
from tests.source import circle, folder_graph, paths, trees, within
from tests.support import ROOT

# Each may import those before it.
CHAIN = ["core", "sparse", "serialization", "models", "serving", "cli"]
QEMU_CHAIN = ["debian", "images", "container", "environment", "engine", "runners"]
FORMAT_CHAIN = ["files", "protobuf", "onnx", "ort"]
CORE_WITHOUT_NUMPY = ["core.errors", "core.limits", "core.staging"]
BELOW_ALL = ["_lazy", "checkout", "progress", "settings", "text"]
MAY_IMPORT = {layer: CHAIN[: at + 1] for at, layer in enumerate(CHAIN)}
MAY_IMPORT["models"] += ["qemu"]
MAY_IMPORT["cli"] += ["lint", "qemu"]
MAY_IMPORT["qemu"] = ["qemu", "lint", *CORE_WITHOUT_NUMPY]
MAY_IMPORT["lint"] = ["lint", "core.errors", "core.limits"]

# These read the source, which is the same on both byte orders, and slow to parse on one.
pytestmark = pytest.mark.endian("little")


@pytest.fixture(scope="module")
def graph():
    return source.import_graph(trees())


def modules_in(package):
    found = [module for module in paths() if within(module, f"endian.{package}")]
    assert found, f"there is no endian.{package}"
    return found


def packages():
    return {".".join(module.split(".")[:-1]) for module in paths() if "." in module} | {
        module for module, path in paths().items() if path.name == "__init__.py"
    }


def test_every_layer_has_a_rule():
    assert {name.split(".")[1] for name in packages() - {"endian"}} == set(MAY_IMPORT)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(graph, layer):
    allowed = [f"endian.{each}" for each in [*MAY_IMPORT[layer], *BELOW_ALL]]
    wrong = [
        (module, name)
        for module in modules_in(layer)
        for name in graph[module]
        if name.startswith("endian.") and not within(name, *allowed)
    ]
    assert wrong == []


@pytest.mark.parametrize("module", BELOW_ALL)
def test_the_shared_modules_import_no_layer(graph, module):
    allowed = [f"endian.{each}" for each in [*BELOW_ALL, *CORE_WITHOUT_NUMPY]]
    own = [name for name in graph[f"endian.{module}"] if name.startswith("endian.")]
    assert [name for name in own if not within(name, *allowed)] == []


def test_the_root_package_is_no_way_round_the_layers():
    taken = {
        (module, alias.name)
        for module, tree in trees().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module == "endian"
        for alias in node.names
        if alias.name != "__version__" and f"endian.{alias.name}" not in paths()
    }
    assert taken == set()


@pytest.mark.parametrize(
    ("package", "chain"), [("serialization", FORMAT_CHAIN), ("qemu", QEMU_CHAIN)]
)
def test_imports_run_one_way_inside(graph, package, chain):
    uses = folder_graph(graph, f"endian.{package}")
    folders = [f"endian.{package}.{name}" for name in chain]
    wrong = [(a, b) for at, a in enumerate(folders) for b in folders[at + 1 :] if b in uses[a]]
    assert wrong == []


def test_no_modules_import_each_other(graph):
    assert circle(graph) == []


def test_no_folders_import_each_other(graph):
    found = (circle(folder_graph(graph, package)) for package in sorted(packages()))
    assert [each for each in found if each] == []


@pytest.mark.parametrize("package", ["qemu.environment.guest", *CORE_WITHOUT_NUMPY])
def test_only_the_standard_library_is_imported(graph, package):
    own = CORE_WITHOUT_NUMPY if package in CORE_WITHOUT_NUMPY else [package]
    allowed = [*sys.stdlib_module_names, *(f"endian.{each}" for each in own)]
    imported = [(module, name) for module in modules_in(package) for name in graph[module]]
    assert [(module, name) for module, name in imported if not within(name, *allowed)] == []


def test_protobuf_knows_nothing_of_onnx(graph):
    modules = modules_in("serialization.protobuf")
    shared = {name for module in modules for name in graph[module] if name.count(".") > 1}
    below = ["endian.core", "endian.serialization.files", "endian.serialization.protobuf"]
    assert [name for name in shared if within(name, "endian") and not within(name, *below)] == []
    words = re.compile(r"(?i:onnx)|[a-z]Proto\b")
    assert [module for module in modules if words.search(paths()[module].read_text("utf-8"))] == []


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in trees().items():
        for node in tree.body:
            # A private class is never seen beside another module's.
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


@pytest.mark.parametrize("layer", CHAIN[1:])
def test_only_the_core_swaps(layer):
    # These swap as other libraries' users would, to show those libraries' faults.
    modules = [m for m in modules_in(layer) if not within(m, "endian.models.library_faults")]
    assert [(m, line) for m in modules for line in source.swaps(trees()[m])] == []


# The tools above the codecs read the host's order, but only to report it or to pick a machine.
@pytest.mark.parametrize("layer", ["sparse", "serialization"])
def test_no_codec_asks_for_the_order_of_the_host(layer):
    modules = modules_in(layer)
    assert [(m, line) for m in modules for line in source.host_order_reads(trees()[m])] == []


def test_every_package_is_installed():
    assert set(source.SETUPTOOLS["packages"]) == packages()


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, endian.cli, endian.serialization; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_every_test_file_is_collected(pytestconfig):
    """pytest passes over folders such as `build`, and files with other names, without a word."""
    skipped, names = (pytestconfig.getini(key) for key in ("norecursedirs", "python_files"))
    files = [path.relative_to(ROOT) for path in (ROOT / "tests").rglob("*.py")]
    with_tests = [f for f in files if re.search(r"^def test_", (ROOT / f).read_text("utf-8"), re.M)]
    assert Path("tests/test_structure.py") in with_tests
    lost = [
        file
        for file in with_tests
        if not any(fnmatch(file.name, name) for name in names)
        or any(fnmatch(folder, name) for folder in file.parent.parts for name in skipped)
    ]
    assert lost == []
