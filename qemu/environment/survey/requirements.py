"""Versions, requirement strings, and pip's requirements files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from endian.core.errors import MalformedError, located, printable
from endian.qemu.environment.survey.origins import url_of
from endian.qemu.urls import path_of
from endian.text import reading

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_INDEX_OPTIONS = {
    "-i": "--index-url",
    "-f": "--find-links",
    **{name: name for name in ("--index-url", "--extra-index-url", "--find-links", "--no-index")},
    "--trusted-host": "--trusted-host",
}


@dataclass
class RequirementsFile:
    """What a requirements file, with those that it includes, asks for."""

    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    folders: list[tuple[Path, str]] = field(default_factory=list)
    """Local projects, each with its extras, as in `[a,b]`."""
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


def read_requirements(
    path: Path, root: Path, result: RequirementsFile | None = None
) -> RequirementsFile:
    """Read a requirements file. Local projects are relative to `root`, where pip would run."""
    result = result or RequirementsFile()
    _read(path, root, result, result.requirements, set())
    return result


def _read(
    path: Path,
    root: Path,
    result: RequirementsFile,
    into: list[Requirement],
    seen: set[tuple[Path, bool]],
) -> None:
    # One file may be included both as constraints and as requirements.
    if (visit := (path.resolve(), into is result.constraints)) in seen:
        return
    seen.add(visit)
    result.files.append(path.resolve())
    for number, line in _lines(_text(path)):
        option, value = match.groups() if (match := _OPTION.match(line)) else ("", line)
        value = value.strip("\"'") if option else value
        with located(f"{path}, line {number}"):
            if option in ("-r", "--requirement") and "://" not in value:
                _read(path.parent / value, root, result, into, seen)
            elif option in ("-c", "--constraint") and "://" not in value:
                _read(path.parent / value, root, result, result.constraints, seen)
            elif option in _INDEX_OPTIONS:
                local = "://" not in value and (path.parent / value).exists()
                words = [str(path.parent / value) if local else value] if value else []
                result.index_options += [_INDEX_OPTIONS[option], *words]
            elif option in ("", "-e", "--editable"):
                _add(re.split(r"\s--[a-z]", value)[0].strip(), root, result, into)


def _text(path: Path) -> str:
    """As pip decodes it: by its BOM or its coding line."""
    from pip._internal.exceptions import InstallationError
    from pip._internal.req.req_file import get_file_content

    try:
        with reading(path):
            return get_file_content(str(path), None)[1]  # type: ignore[arg-type]
    except (InstallationError, LookupError) as error:
        raise MalformedError(f"{path}: {error}") from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    pending = ""
    for number, raw in enumerate([*text.splitlines(), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", raw.replace("\N{NO-BREAK SPACE}", " "))
        if line.rstrip().endswith("\\"):
            pending = line.rstrip()[:-1]
        else:
            pending = ""
            if line.strip():
                line = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)
                yield number, line.strip()


def _add(text: str, root: Path, result: RequirementsFile, into: list[Requirement]) -> None:
    if not re.match(r"[\w+]+://|file:|\.|[^@<>=;]*/|[^@]*\.(whl|zip|tar\.gz)\b", text):
        into.append(parse(text))
        return
    where, _, marker = text.partition(";")
    where, extras = re.split(r"(?=\[[^/]*\]$)|$", where.strip())[:2]
    url = url_of(where, root)
    if url.startswith("file:") and path_of(url).is_dir():
        result.folders.append((path_of(url), extras))
    # A URL with no name is matched to the host's packages through the project's imports.
    elif name := _name_in(url):
        address = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
        into.append(parse(f"{name}{extras} @ {address}" + (f" ; {marker}" if marker else "")))


def _name_in(url: str) -> str | None:
    egg = re.search(r"[#&]egg=([\w.-]+)", url)
    return egg[1] if egg else _split_filename(url)[0]


def version_in(url: str) -> Version | None:
    return _split_filename(url)[1]


def _split_filename(url: str) -> tuple[str | None, Version | None]:
    filename = path_of(url).name
    split = parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename
    try:
        return split(filename)[:2]
    except ValueError:
        return None, None


def version_of(text: str | None) -> Version:
    """A version; 0 where there is none, or it predates the standard."""
    try:
        return Version(text or "0")
    except InvalidVersion:
        return Version("0")
