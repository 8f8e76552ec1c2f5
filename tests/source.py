"""The package's source as syntax trees: what each module imports, and where it swaps bytes."""

import ast
import os
import re
import tomllib
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tests.support import ROOT

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]

# A dtype or a struct format with a fixed order. "{}" stands for the fields of an f-string.
_ORDERED = re.compile(r"[<>!](\(?[\d,]+\)?)?[\w?%{}]+(,\s*\S+)*")
_SWAPPING = {"byteswap", "newbyteorder"}


@cache
def paths():
    """Each module's file, in the folders that a build reads. The symlinks are not followed."""
    found = {}
    for package, folder in SETUPTOOLS["package-dir"].items():
        for parent, _, names in os.walk(ROOT / folder):
            for path in (Path(parent, name) for name in names if name.endswith(".py")):
                parts = path.relative_to(ROOT / folder).with_suffix("").parts
                found[".".join([package, *parts]).removesuffix(".__init__")] = path
    return found


@cache
def trees():
    return {module: ast.parse(path.read_bytes()) for module, path in paths().items()}


def within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def import_graph(modules):
    """What each of the trees `modules` imports: at its top, in functions, or only for types."""
    return {name: set(_imports(name, modules)) - {name} for name in modules}


def _imports(module, modules):
    is_package = any(other.startswith(f"{module}.") for other in modules)
    for node in ast.walk(modules[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [module.rsplit(".", node.level - is_package)[0]] if node.level else []
            origin = ".".join(filter(None, [*base, node.module]))
            for name in (f"{origin}.{alias.name}" for alias in node.names):
                yield name if name in modules else origin


def folder_graph(graph, package):
    """Which of `package`'s sub-packages use which, directly or through the modules beside them."""
    depth = package.count(".") + 2
    inside = [module for module in graph if module.startswith(f"{package}.")]
    child = {module: ".".join(module.split(".")[:depth]) for module in inside}
    folders = {child[module] for module in inside if child[module] != module}
    uses = {}
    for folder in folders:
        seen = {module for module in inside if child[module] == folder}
        waiting = list(seen)
        while waiting:
            new = (graph[waiting.pop()] & child.keys()) - seen
            seen |= new
            waiting += [module for module in new if child[module] not in folders]
        uses[folder] = ({child[module] for module in seen} & folders) - {folder}
    return uses


def circle(graph):
    """One of `graph`'s circles, in which each name imports the next. Empty if it has none."""
    try:
        TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def swaps(tree):
    """The lines that reverse bytes, or make a dtype with which NumPy would on some host.

    One little-endian number through `struct` or `int` is no swap: it is a value on any host.
    """
    harmless = set()
    lines = set()
    for node in ast.walk(tree):  # Parents come before their children.
        if isinstance(node, ast.FormattedValue):
            harmless.add(node.format_spec)
        elif isinstance(node, ast.JoinedStr):
            harmless.update(node.values)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith("struct."):
            harmless.update(each for each in node.args[:1] if _text(each).startswith("<"))
        if node not in harmless and _is_swap(node):
            lines.add(node.lineno)
        if isinstance(node, ast.BinOp) and node in harmless:
            harmless.add(node.left)
    return sorted(lines)


def _is_swap(node):
    if isinstance(node, ast.Attribute):
        return node.attr in _SWAPPING
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        # int's two methods are big-endian unless told. endian's own go through the core.
        is_ours = ast.unparse(node.func.value) in ("endian", "codec")
        told = [_text(each) for each in (*node.args, *(word.value for word in node.keywords))]
        return node.func.attr in ("from_bytes", "to_bytes") and not is_ours and "little" not in told
    return _text(node) in _SWAPPING or bool(_ORDERED.fullmatch(_text(node)))


def _text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "{}" for part in node.values)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and _text(node.left):
        return _text(node.left) + (_text(node.right) or "{}")
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def host_order_reads(tree):
    return [
        node.lineno
        for node in ast.walk(tree)
        if (isinstance(node, ast.Attribute) and node.attr in ("byteorder", "little_endian"))
        or (isinstance(node, ast.alias) and node.name in ("byteorder", "HOST"))
    ]
