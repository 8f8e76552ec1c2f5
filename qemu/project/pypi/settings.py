"""Where the user's pip, or uv, would look for packages."""

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endian.core.errors import HostError, MalformedError
from endian.qemu.machine import user_folder
from endian.qemu.text import read_toml

# Asking pip keeps its rules for files, sections and variables, and its default index.
_ASK_PIP = """
import json, sys
sys.path[:0] = sys.argv[1].split("\\n") if sys.argv[1] else []
from pip._internal.commands import create_command
o = create_command("install").parse_args(sys.argv[2:])[0]
print(json.dumps(dict(
    indexes=[] if o.no_index else [o.index_url, *o.extra_index_urls], find_links=o.find_links,
    trusted_hosts=o.trusted_hosts, cert=o.cert, client_cert=o.client_cert, proxy=o.proxy,
    timeout=o.timeout,
)))
"""
_UV_VARIABLES = {
    "UV_INDEX_URL": "--index-url",
    "UV_DEFAULT_INDEX": "--index-url",
    "UV_EXTRA_INDEX_URL": "--extra-index-url",
    "UV_INDEX": "--extra-index-url",
    "UV_FIND_LINKS": "--find-links",
}


@dataclass(frozen=True)
class IndexSettings:
    """pip's options of the same names."""

    indexes: Sequence[str] = ()
    find_links: Sequence[str] = ()
    trusted_hosts: Sequence[str] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    timeout: float = 15


def read_index_settings(root: Path, options: Sequence[str] = ()) -> IndexSettings:
    """pip's settings, under uv's, under `options` from requirements files."""
    command = [sys.executable, "-P", "-c", _ASK_PIP, _spare_pip(), *_uv_options(root), *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        reason = (done.stderr.strip() or done.stdout.strip() or "no output").splitlines()[-1]
        raise HostError(
            f"pip's index settings could not be read ({reason}); endian needs pip for that "
            "alone: install it in this environment, for example with `uv pip install pip`"
        )
    return IndexSettings(**json.loads(done.stdout.splitlines()[-1]))


def _spare_pip() -> str:
    """In an environment without pip, the wheel that came with Python."""
    if importlib.util.find_spec("pip"):
        return ""
    spec = importlib.util.find_spec("ensurepip")
    folders = [Path(spec.origin).parent / "_bundled"] if spec and spec.origin else []
    folders.append(Path("/usr/share/python-wheels"))
    return next((str(wheel) for folder in folders for wheel in folder.glob("pip-*.whl")), "")


def _uv_options(root: Path) -> list[str]:
    options: list[str] = []
    paths = user_folder("config") / "uv/uv.toml", root / "pyproject.toml", root / "uv.toml"
    for path in filter(os.path.isfile, paths):
        # A broken file is refused: without its index, private names would go to a public one.
        table = read_toml(path)
        try:
            options += _uv_table_options(
                table.get("tool", {}).get("uv", {}) if path.stem == "pyproject" else table
            )
        except (AttributeError, TypeError):
            raise MalformedError(
                f"{path}: uv's index settings must be an index-url, or [[index]] tables with a url"
            ) from None
    for variable, option in _UV_VARIABLES.items():
        value = os.environ.get(variable, "")
        for url in filter(None, value.split(",") if option == "--find-links" else value.split()):
            name, _, rest = url.partition("=")
            options += [option, rest if "://" in rest and "://" not in name else url]
    return options


def _uv_table_options(table: dict[str, Any]) -> Iterator[str]:
    if "index-url" in table:
        yield from ("--index-url", table["index-url"].strip())
    for index in table.get("index", ()):
        if not index.get("explicit") and "url" in index:
            yield "--index-url" if index.get("default") else "--extra-index-url"
            yield index["url"].strip()


def index_files() -> list[Path]:
    """Files and folders of the user's index settings, known without the cost of asking pip."""
    config = user_folder("config")
    files = [config / "pip/pip.conf", Path(sys.prefix, "pip.conf"), Path("/etc/pip.conf")]
    files += [config / "uv/uv.toml", *map(Path, filter(None, [os.environ.get("PIP_CONFIG_FILE")]))]
    return files + [Path(name) for name in os.environ.get("PIP_FIND_LINKS", "").split()]


def index_variables() -> list[tuple[str, str]]:
    return sorted(item for item in os.environ.items() if item[0].startswith(("PIP_", "UV_")))
