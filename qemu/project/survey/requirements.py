"""Versions, requirement strings, and pip's requirements files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from endian.core.errors import MalformedError, located, printable
from endian.qemu.text import read_text
from endian.qemu.urls import path_of

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_INDEX_OPTIONS = {
    "-i": "--index-url",
    "-f": "--find-links",
    **{name: name for name in ("--index-url", "--extra-index-url", "--find-links", "--no-index")},
}


@dataclass
class RequirementsFile:
    """What a requirements file, with those that it includes, asks for."""

    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    folders: list[tuple[Path, list[str]]] = field(default_factory=list)
    """Local projects, each with its extras."""
    index_options: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def parse(text: object) -> Requirement:
    """A PEP 508 requirement, with its name normalised."""
    try:
        requirement = Requirement(str(text))
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise MalformedError(f"'{printable(str(text))}' is not a requirement: {reason}") from None
    requirement.name = canonicalize_name(requirement.name)
    requirement.extras = {canonicalize_name(extra) for extra in requirement.extras}
    return requirement


def read_requirements(path: Path, root: Path) -> RequirementsFile:
    """Read a requirements file. Local projects are relative to `root`, where pip would run."""
    result = RequirementsFile()
    _read(path, root, result, result.requirements)
    return result


def _read(path: Path, root: Path, result: RequirementsFile, into: list[Requirement]) -> None:
    if path.resolve() in result.files:
        return
    result.files.append(path.resolve())
    for number, line in _lines(read_text(path)):
        option, value = match.groups() if (match := _OPTION.match(line)) else ("", line)
        value = value.strip("\"'") if option else value
        with located(f"{path}, line {number}"):
            if option in ("-r", "--requirement") and "://" not in value:
                _read(path.parent / value, root, result, into)
            elif option in ("-c", "--constraint") and "://" not in value:
                _read(path.parent / value, root, result, result.constraints)
            elif option in _INDEX_OPTIONS:
                local = value and "://" not in value
                words = [str(path.parent / value) if local else value] if value else []
                result.index_options += [_INDEX_OPTIONS[option], *words]
            elif option in ("", "-e", "--editable"):
                _add(re.split(r"\s--[a-z]", value)[0].strip(), root, result, into)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    pending = ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", raw.replace("\N{NO-BREAK SPACE}", " "))
        if line.rstrip().endswith("\\"):
            pending = line.rstrip()[:-1]
        else:
            pending = ""
            if line.strip():
                line = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)
                yield number, line.strip()


def _add(text: str, root: Path, result: RequirementsFile, into: list[Requirement]) -> None:
    if re.match(r"(?!file:)[\w+]+://", text):
        # Without a name, a URL is matched to the host's packages through the project's imports.
        if egg := re.search(r"[#&]egg=([\w.-]+)", text):
            into.append(parse(f"{egg[1]} @ {text}"))
        return
    where, _, extras = text.partition(";")[0].strip().removesuffix("]").partition("[")
    if where.startswith("file:"):
        where = str(path_of(where))
    elif not re.match(r"\.|[^@<>=]*/|[^@]*\.(whl|zip|tar\.gz)$", where):
        into.append(parse(text))
        return
    if (root / where).is_dir():
        result.folders.append(((root / where).resolve(), re.findall(r"[\w.-]+", extras)))


def version_of(text: str | None) -> Version:
    """A version; 0 where there is none, or it predates the standard."""
    try:
        return Version(text or "0")
    except InvalidVersion:
        return Version("0")
