"""Reads Poetry's tables, and translates their dependencies to standard requirements."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery.origins import IndexAddress, Origin


def groups(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The dependencies of each group of [tool.poetry]. The project's own are `main`."""
    found = {"main": table.get("dependencies", {}), "dev": table.get("dev-dependencies", {})}
    for name, group in table.get("group", {}).items():
        found[name] = found.get(name, {}) | group.get("dependencies", {})
    return found


def included_groups(table: dict[str, Any], name: str) -> set[str]:
    """Return the group `name`, and those that its `include-groups` leads to."""
    includes = {
        canonicalize_name(key): group.get("include-groups", ())
        for key, group in table.get("group", {}).items()
    }
    found, due = set[str](), [name]
    while due:
        if (current := canonicalize_name(due.pop())) not in found:
            found.add(current)
            due += includes.get(current, ())
    return found


def requirements(dependencies: dict[str, Any], *, optional: bool = False) -> Iterator[str]:
    """Yield PEP 508 strings. Dependencies of extras are included only with `optional`."""
    for name, entry in _entries(dependencies):
        if optional or not entry.get("optional"):
            markers = [f"({entry['markers']})"] if "markers" in entry else []
            if "platform" in entry:
                markers.append(f"sys_platform == '{entry['platform']}'")
            pythons = [_python_marker(each) for each in re.split(r"\|+", entry.get("python", "*"))]
            if all(pythons):
                markers.append(f"({' or '.join(pythons)})")
            text = f"{name}[{','.join(entry.get('extras', ()))}]"
            text += str(specifier(entry.get("version", "*")))
            yield f"{text}; {' and '.join(sorted(markers))}" if markers else text


def _python_marker(constraint: str) -> str:
    conditions = []
    for bound in specifier(constraint):
        short = bound.version.count(".") < 2 and bound.operator != "~="
        variable = "python_version" if short else "python_full_version"
        conditions.append(f"{variable} {bound.operator} '{bound.version}'")
    return " and ".join(sorted(conditions))


def origins(table: dict[str, Any], folder: Path) -> dict[str, Origin]:
    indexes = {index.name.lower(): index for index, _ in declared_indexes(table)}
    found: dict[str, Origin] = {}
    for dependencies in groups(table).values():
        for name, entry in _entries(dependencies):
            if "git" in entry:
                found[name] = Origin()
            elif where := entry.get("path") or entry.get("file") or entry.get("url"):
                found[name] = Origin.of(where, folder)
            elif source := entry.get("source", "").lower():
                if source not in indexes and source != "pypi":
                    raise MalformedError(f"{name} needs the source {source!r}, which is not listed")
                found[name] = Origin(index=indexes.get(source, IndexAddress("")))
    return found


def declared_indexes(table: dict[str, Any]) -> Iterator[tuple[IndexAddress, str]]:
    """Yield each [[source]] with its priority. The one called PyPI has no address."""
    for entry in table.get("source", ()):
        priority = entry.get("priority", "secondary" if entry.get("secondary") else "primary")
        yield IndexAddress(entry.get("url", "").strip(), entry["name"].strip()), priority


def _entries(dependencies: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, given in dependencies.items():
        for entry in given if isinstance(given, list) else [given]:
            if name != "python":
                yield canonicalize_name(name), {"version": entry} if type(entry) is str else entry


def specifier(text: str) -> SpecifierSet:
    """Translate a Poetry constraint. PEP 440 has no alternatives, so `||` allows any version."""
    bounds = []
    for operator, version in re.findall(r"([\^~<>=!]*) *(\d[^\s,]*)", "" if "|" in text else text):
        if operator in ("^", "~"):
            numbers = list(map(int, re.findall(r"\d+", re.split(r"[^\d.]", version)[0])))
            last = len(numbers) - 1
            leading = next((place for place, number in enumerate(numbers) if number), last)
            place = leading if operator == "^" else min(1, last)
            limit = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
            bounds += [f">={version.removesuffix('.*')}", f"<{limit}"]
        else:
            bounds.append(("==" if operator in ("", "=") else operator) + version)
    try:
        return SpecifierSet(",".join(bounds))
    except InvalidSpecifier:
        return SpecifierSet()
