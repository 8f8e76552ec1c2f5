"""The arguments of setuptools' `setup`, from setup.cfg and from a setup.py that is not run."""

import ast
import configparser
import re
import threading
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError
from endian.text import read_utf8

_WARNING_FILTERS = threading.Lock()  # Source releases are read in several threads.


def read_setup_cfg(path: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_utf8(path) if path.is_file() else "", str(path))
    except configparser.Error as error:
        raise MalformedError(str(error)) from None

    def section(name: str) -> dict[str, Any]:
        """Drop the values that are directives, except those that name files of requirements."""
        items = parser.items(name) if parser.has_section(name) else []
        return {
            key: value
            for key, value in items
            if not value.startswith(("file:", "attr:"))
            or key == "install_requires"
            or name == "options.extras_require"
        }

    options = section("metadata") | section("options")
    folder = re.search(r"^\s*=\s*(.+)", options.get("package_dir", ""), re.MULTILINE)
    options["package_dir"] = {"": folder[1].strip()} if folder else {}
    for key in options.keys() & {"install_requires", "setup_requires", "tests_require"}:
        options[key] = _one_a_line(options[key])
    extras = section("options.extras_require")
    options["extras_require"] = {name: _one_a_line(value) for name, value in extras.items()}
    options["entry_points"] = section("options.entry_points")
    return options


def _one_a_line(requirements: str) -> str:
    """Split a one-line list of requirements at each semicolon that does not start a marker."""
    if "\n" in requirements:
        return requirements
    return re.sub(r""";(?![^;]*["'])""", "\n", requirements)


def literal_arguments(source: bytes) -> dict[str, Any]:
    """Return the arguments of `setup(...)` that are literals, or names that are assigned once."""
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return {}  # It may be written for a newer Python than this one.
    assigned = [(ast.unparse(n.targets[0]), n.value) for n in nodes if isinstance(n, ast.Assign)]
    counts = Counter(name for name, _ in assigned)
    names = {name: value for name, value in assigned if counts[name] == 1}
    found = {}
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            for keyword in node.keywords:
                value = names.get(ast.unparse(keyword.value), keyword.value)
                with suppress(ValueError, TypeError):
                    if keyword.arg and (literal := ast.literal_eval(value)):
                        found[keyword.arg] = literal
    return found
