"""Versions, requirement strings, and pip's requirements files."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from endian.core.errors import MalformedError, located, printable
from endian.qemu.environment.discovery.origins import url_of
from endian.qemu.urls import path_of, without_password
from endian.text import reading

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_INDEX_OPTIONS = {"-i": "index-url", "-f": "find-links"} | {
    f"--{name}": name
    for name in ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host")
}


@dataclass
class RequirementsFile:
    """What a requirements file, with those that it includes, asks for."""

    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    folders: list[tuple[Path, str, str]] = field(default_factory=list)
    """Local projects, each with its extras and its marker, as in `[a,b]` and `; os_name=='nt'`."""
    index_options: list[tuple[str, str]] = field(default_factory=list)
    """pip's options by their long names, each with its value."""
    files: list[Path] = field(default_factory=list)


def parse(text: object) -> Requirement:
    """Parse a PEP 508 requirement, and normalise its name and extras."""
    try:
        requirement = Requirement(str(text))
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        shown = printable(without_password(str(text)))
        raise MalformedError(f"'{shown}' is not a requirement: {reason}") from None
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
    for number, written in _lines(_text(path)):
        line = _VARIABLE.sub(lambda name: os.environ.get(name[1], name[0]), written)
        option, value = "", line
        if match := _OPTION.match(line):
            option, value = match[1], match[2].strip("\"'")
        with located(f"{path}, line {number}"), _hiding_variables(written):
            if option in ("-r", "--requirement") and "://" not in value:
                _read(path.parent / value, root, result, into, seen)
            elif option in ("-c", "--constraint") and "://" not in value:
                _read(path.parent / value, root, result, result.constraints, seen)
            elif option in _INDEX_OPTIONS:
                if value and "://" not in value and (path.parent / value).exists():
                    value = str(path.parent / value)
                result.index_options.append((_INDEX_OPTIONS[option], value or "true"))
            elif option in ("", "-e", "--editable"):
                _add(re.split(r"\s--[a-z]", value)[0].strip(), root, result, into)


@contextmanager
def _hiding_variables(line: str) -> Iterator[None]:
    """Keep the values of a line's variables, which are often secrets, out of error messages."""
    try:
        yield
    except MalformedError as error:
        message = str(error)
        for name in filter(os.environ.get, _VARIABLE.findall(line)):
            message = message.replace(os.environ[name], f"${{{name}}}")
        raise MalformedError(message) from None


def _text(path: Path) -> str:
    """Decode the file as pip does: by its byte order mark, or by its coding line."""
    with reading(path):
        data = path.read_bytes()
        coding = re.match(rb"(?:.*\n)?#.*coding[:=]\s*([-\w.]+)", data)
        try:
            encoding = coding[1].decode() if coding else json.detect_encoding(data)
            return data.decode(encoding).removeprefix("\ufeff")
        except LookupError as error:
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
                yield number, line.strip()


def _add(text: str, root: Path, result: RequirementsFile, into: list[Requirement]) -> None:
    if not re.match(r"[\w+]+://|file:|\.|[^@<>=;]*/|[^@]*\.(whl|zip|tar\.gz)\b", text):
        into.append(parse(text))
        return
    where = text.partition(";")[0]
    marker = text.removeprefix(where)
    where, extras = re.split(r"(?=\[[^/]*\]$)|$", where.strip())[:2]
    url = url_of(where, root)
    if url.startswith("file:") and path_of(url).is_dir():
        result.folders.append((path_of(url), extras, marker))
    # A URL with no name is matched to the host's packages through the project's imports.
    elif name := _name_in(url):
        address = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
        into.append(parse(f"{name}{extras} @ {address} {marker}"))


def any_version(requirement: Requirement) -> Requirement:
    """Return the requirement with only its name and extras."""
    return parse(f"{requirement.name}[{','.join(requirement.extras)}]")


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
    """Parse a version. One that is missing, or that predates PEP 440, counts as 0."""
    try:
        return Version(text or "0")
    except InvalidVersion:
        return Version("0")
