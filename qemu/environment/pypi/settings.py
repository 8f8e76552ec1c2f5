"""pip's, PDM's and Poetry's index settings, read so that they can be translated for uv."""

import configparser
import ipaddress
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery import poetry, uv
from endian.qemu.environment.discovery.origins import IndexAddress, url_of
from endian.qemu.environment.pypi.locations import pip_files, uv_files
from endian.qemu.urls import path_of, split_url, without_password
from endian.text import dig, interpreting, read_toml, read_toml_if_any, read_utf8

PYPI = "https://pypi.org/simple"
_PUBLIC_HOSTS = ("pypi.org", "files.pythonhosted.org")


@dataclass
class IndexSettings:
    """The settings that uv cannot read for itself, and those that our own downloads need."""

    indexes: list[str] = field(default_factory=list)
    """pip's or Poetry's indexes. A package comes from the first that has its name."""
    usual: str = PYPI
    """pip's `index-url`, which stands for the public index."""
    usual_is_required: bool = False
    """A requirements file names `usual`, so uv's default index does not replace it."""
    no_index: bool = False
    unordered: bool = False
    """pip treats its indexes as equals, so an installed package may have come from any of them."""
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    with_logins: list[str] = field(default_factory=list)
    """The addresses of uv's own indexes, with any login that its variables give them."""
    refused: list[str] = field(default_factory=list)
    """The reason for each index that pip would not use."""
    options: dict[str, str] = field(default_factory=dict)
    """All of pip's options, by their long names."""


def read_index_settings(
    root: Path, options: Sequence[tuple[str, str]], prefix: str
) -> IndexSettings:
    """Read the settings of the project in `root`, whose environment is in `prefix`.

    `options` are the index options of the project's requirements files.
    """
    pip, project = _pip_options(prefix), root / "pyproject.toml"
    options = [*_pdms_sources(project), *options]

    def listed(name: str) -> list[str]:
        return [*pip.get(name, "").split(), *(value for key, value in options if key == name)]

    def addresses(name: str) -> list[str]:
        return [url_of(where, Path.cwd()) for where in listed(name)]

    settings = IndexSettings(usual=[PYPI, *addresses("index-url")][-1], options=pip)
    settings.usual_is_required = "index-url" in dict(options)
    links = addresses("find-links")
    links += (url_of(u, Path.cwd()) for u in os.environ.get("UV_FIND_LINKS", "").split(",") if u)
    settings.trusted_hosts = listed("trusted-host")
    for url in dict.fromkeys([*addresses("extra-index-url"), settings.usual]):
        if _is_secure(url, settings.trusted_hosts):
            settings.indexes.append(url)
        else:
            reason = "pip uses plain HTTP only with a --trusted-host"
            settings.refused.append(f"{without_password(url)} was not read ({reason})")
    settings.indexes.sort(key=is_public)
    settings.no_index = any(v.lower() in ("1", "true", "yes", "on") for v in listed("no-index"))
    settings.unordered = len(settings.indexes) > 1 and not settings.no_index
    settings.indexes = _with_poetrys_sources(project, settings.indexes)
    for path, table in uv_tables(root):
        with interpreting(path):
            settings.with_logins += map(with_login, uv.declared_indexes(table, path.parent))
            settings.trusted_hosts += table.get("allow-insecure-host", ())
            links += (url_of(where, path.parent) for where in table.get("find-links", ()))
            if provider := table.get("keyring-provider"):
                pip["keyring-provider"] = provider
    settings.find_links = list(filter(_can_be_listed, links))
    settings.trusted_hosts += os.environ.get("UV_INSECURE_HOST", "").split()
    named = " ".join(os.environ.get(name, "") for name in ("UV_INDEX", "UV_DEFAULT_INDEX"))
    for name, url in re.findall(r"(?:^| )([\w.-]+)=(\S+)", named):
        settings.with_logins.append(with_login(IndexAddress(url, name)))
    return settings


def uv_tables(root: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield uv's settings by file. A broken file is passed over here, and reported by uv."""
    for path in filter(os.path.isfile, uv_files(root)):
        with suppress(MalformedError):
            document = read_toml(path)
            table = dig(document, "tool.uv", {}) if path.name == "pyproject.toml" else document
            if table:
                yield path, table


def is_public(url: str) -> bool:
    return split_url(url).hostname in _PUBLIC_HOSTS


def with_login(index: IndexAddress) -> str:
    """Return the address of `index`, with the login that uv's or Poetry's variables give it."""
    name, parts = re.sub(r"\W", "_", index.name.upper()), split_url(index.url)
    for stem in (f"UV_INDEX_{name}", f"POETRY_HTTP_BASIC_{name}"):
        user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        if name and (user or password):
            host = parts.netloc.rpartition("@")[2]
            netloc = f"{quote(user, safe='')}:{quote(password, safe='')}@{host}"
            return parts._replace(netloc=netloc).geturl()
    return index.url


def _pip_options(prefix: str) -> dict[str, str]:
    """Read pip's options. A variable overrides the section [install], which overrides [global]."""
    parser = configparser.RawConfigParser()
    for path in pip_files(prefix):
        try:
            parser.read_string(read_utf8(path) if os.access(path, os.R_OK) else "")
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise MalformedError(f"{path} is not a valid pip configuration file") from None
    sections = filter(parser.has_section, ("global", "install"))
    items = [item for section in sections for item in parser.items(section)]
    items += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {
        name.lower().replace("_", "-").removeprefix("default-"): value
        for name, value in items
        if value
    }


def _can_be_listed(url: str) -> bool:
    """pip only warns of a folder that does not exist, where uv would fail."""
    path = path_of(url)
    return not url.startswith("file:") or path.is_dir() or (path.is_file() and ".htm" in path.name)


def _is_secure(url: str, trusted_hosts: Sequence[str]) -> bool:
    parts = split_url(url)
    with suppress(ValueError):
        if ipaddress.ip_address(parts.hostname or "").is_loopback:
            return True
    names = {parts.hostname, parts.netloc.rpartition("@")[2]}
    return parts.scheme != "http" or not names.isdisjoint(["localhost", *trusted_hosts])


def _pdms_sources(path: Path) -> list[tuple[str, str]]:
    """Return PDM's sources as pip's options. Like pip, PDM treats them as equals."""
    options = []
    with interpreting(path):
        for source in dig(read_toml_if_any(path), "tool.pdm.source", ()):
            option = "index-url" if source["name"] == "pypi" else "extra-index-url"
            if source.get("type") == "find_links":
                option = "find-links"
            if "url" in source:
                options.append((option, os.path.expandvars(source["url"])))
    return options


def _with_poetrys_sources(path: Path, pips: list[str]) -> list[str]:
    """Merge Poetry's sources with pip's indexes, which a primary source replaces by default."""
    with interpreting(path):
        sources = list(poetry.declared_indexes(dig(read_toml_if_any(path), "tool.poetry", {})))

    def having(*priorities: str) -> list[str]:
        listed = (index for index, priority in sources if priority in priorities)
        return [url for index in listed for url in ([with_login(index)] if index.url else pips)]

    lists_pypi = any(not index.url for index, _ in sources)
    primary = having("default", "primary") or ([] if lists_pypi else pips)
    return [*primary, *having("secondary", "supplemental")]
