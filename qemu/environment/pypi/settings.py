"""Where the user's pip, uv or Poetry would look for packages."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from endian.core.errors import HostError
from endian.qemu.environment.pypi.locations import uv_files
from endian.qemu.environment.survey import poetry, uv
from endian.qemu.environment.survey.origins import IndexAddress, url_of
from endian.text import dig, interpreting, read_toml, read_toml_if_any

# Asking pip keeps its rules for files, sections and variables, and its default index.
_ASK_PIP = """
import json, sys
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
sys.prefix = sys.argv[1]
o = create_command("install").parse_args(sys.argv[2:])[0]
print(json.dumps(dict(
    indexes=[] if o.no_index else [o.index_url, *o.extra_index_urls], find_links=o.find_links,
    trusted_hosts=o.trusted_hosts, cert=o.cert, client_cert=o.client_cert, proxy=o.proxy,
    timeout=o.timeout, public=[PyPI.netloc, PyPI.file_storage_domain],
)))
"""


@dataclass
class IndexSettings:
    """What the three tools' settings come to. The last fields are pip's options."""

    tiers: list[list[IndexAddress]] = field(default_factory=list)
    """A package comes from the first tier that has it, and from any index of that tier."""
    usual: Sequence[IndexAddress] = ()
    """The tier that stands for the public index. What comes from any other may be private."""
    public: Sequence[str] = ()
    """The hosts of the public index. A lock that names them means the usual tier."""
    from_pip: Sequence[IndexAddress] = ()
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    timeout: float = 15


@dataclass
class _UvIndexes:
    """uv's settings, gathered from the most to the least important."""

    first: list[IndexAddress] = field(default_factory=list)
    default: list[IndexAddress] | None = None
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    strategy: str = ""

    def add(self, table: dict[str, Any], folder: Path) -> None:
        for index, entry in uv.declared_indexes(table, folder):
            if entry.get("default") and self.default is None:
                self.default = [] if entry.get("explicit") else [index]
            elif not entry.get("default") and not entry.get("explicit"):
                self.first.append(index)
        self.first += (IndexAddress(url_of(u, folder)) for u in table.get("extra-index-url", ()))
        if "index-url" in table and self.default is None:
            self.default = [IndexAddress(url_of(table["index-url"], folder))]
        self.find_links += (url_of(url, folder) for url in table.get("find-links", ()))
        self.trusted_hosts += (h.split("://")[-1] for h in table.get("allow-insecure-host", ()))
        self.no_index |= table.get("no-index") is True
        self.strategy = self.strategy or table.get("index-strategy", "")
        if "pip" in table:
            self.add(table["pip"], folder)


def read_index_settings(
    root: Path, options: Sequence[str] = (), prefix: str = sys.prefix
) -> IndexSettings:
    """For the project in `root`, with `options` from its requirements files."""
    found = _ask_pip(prefix, options)
    pips = [IndexAddress(url_of(url, Path.cwd())) for url in dict.fromkeys(found.pop("indexes"))]
    settings = IndexSettings(**found, from_pip=pips, no_index=not pips)
    uvs = _UvIndexes()
    uvs.add(_uv_variables(), Path.cwd())
    for path, table in _uv_tables(root):
        with interpreting(path):
            uvs.add(table, path.parent)
    settings.find_links = [url_of(url, Path.cwd()) for url in settings.find_links] + uvs.find_links
    settings.trusted_hosts += uvs.trusted_hosts
    settings.no_index |= uvs.no_index

    usual = pips if uvs.default is None else [*uvs.default, *pips[1:]]
    # A requirements file's own --index-url is the nearest to the project of them all.
    usual = pips if "--index-url" in options else usual
    if uvs.strategy.startswith("unsafe"):
        usual, uvs.first = [*uvs.first, *usual], []
    tiers, settings.usual = _poetry_tiers(root / "pyproject.toml", usual)
    settings.tiers = [*([index] for index in uvs.first), *tiers]
    return settings


def project_files(root: Path) -> list[Path]:
    return [root / "uv.toml", uv.UvWorkspace(root).root / "uv.toml"]


def project_indexes(root: Path) -> object:
    """All that the project itself says of indexes, and a little more."""
    path = root / "pyproject.toml"
    return list(_uv_tables(root)), path.is_file() and dig(read_toml(path), "tool.poetry.source", ())


def with_login(index: IndexAddress) -> IndexAddress:
    """`index` with the login that uv's or Poetry's variables give to its name."""
    name, parts = re.sub(r"\W", "_", index.name.upper()), urlsplit(index.url)
    for stem in (f"UV_INDEX_{name}", f"POETRY_HTTP_BASIC_{name}") if name else ():
        user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        if user or password:
            host = parts.netloc.rpartition("@")[2]
            netloc = f"{quote(user, safe='')}:{quote(password, safe='')}@{host}"
            return replace(index, url=parts._replace(netloc=netloc).geturl())
    return index


def _ask_pip(prefix: str, options: Sequence[str]) -> dict[str, Any]:
    command = [sys.executable, "-P", "-c", _ASK_PIP, prefix, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        reason = (done.stderr.strip() or done.stdout.strip() or "no output").splitlines()[-1]
        raise HostError(f"pip's index settings could not be read: {reason}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _uv_variables() -> dict[str, Any]:
    """uv's variables, as the table that would say the same."""

    def words(name: str, separator: str | None = None) -> list[str]:
        return list(filter(None, os.environ.get(f"UV_{name}", "").split(separator)))

    def index(text: str) -> dict[str, Any]:
        name, url = re.split(r"(?:^([\w.-]+)=)|^", text, maxsplit=1)[1:]
        return {"name": name or "", "url": url}

    defaults = [*words("DEFAULT_INDEX"), *words("INDEX_URL")]
    return {
        "index": [*map(index, words("INDEX")), *(index(d) | {"default": True} for d in defaults)],
        "extra-index-url": words("EXTRA_INDEX_URL"),
        "find-links": words("FIND_LINKS", ","),
        "allow-insecure-host": words("INSECURE_HOST"),
        "index-strategy": os.environ.get("UV_INDEX_STRATEGY", ""),
    }


def _uv_tables(root: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A broken file is refused: without its index, private names would go to a public one."""
    chosen = [Path(name) for name in [os.environ.get("UV_CONFIG_FILE")] if name]
    nearby = dict.fromkeys([*chosen, *project_files(root)])
    yield from ((path, read_toml(path)) for path in filter(os.path.isfile, nearby))
    yield from uv.UvWorkspace(root).tables.items()
    if not chosen and not os.environ.get("UV_NO_CONFIG"):
        yield from ((path, read_toml(path)) for path in filter(os.path.isfile, uv_files()))


def _poetry_tiers(
    path: Path, usual: list[IndexAddress]
) -> tuple[list[list[IndexAddress]], list[IndexAddress]]:
    """The tiers, and the usual one. A primary source replaces PyPI, unless that is listed too."""
    table = dig(read_toml_if_any(path), "tool.poetry", {})
    with interpreting(path):
        sources = list(poetry.declared_indexes(table))

    def tier(*priorities: str) -> list[IndexAddress]:
        listed = (index for index, priority in sources if priority in priorities)
        return [each for index in listed for each in ([index] if index.url else usual)]

    lists_pypi = any(not index.url for index, _ in sources)
    primary = tier("default", "primary") or ([] if lists_pypi else usual)
    tiers = [primary, tier("secondary", "supplemental")]
    return tiers, usual if lists_pypi else primary
