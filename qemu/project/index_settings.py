"""Where the user's pip, or uv, would look for packages."""

import importlib.util
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from endian.core.errors import HostError, MalformedError
from endian.qemu.project.tree import read_text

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
    user = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "uv" / "uv.toml"
    options = []
    for path in (user, root / "pyproject.toml", root / "uv.toml"):
        with suppress(MalformedError, tomllib.TOMLDecodeError):
            table = tomllib.loads(read_text(path))
            if path.name == "pyproject.toml":
                table = table.get("tool", {}).get("uv", {})
            if "index-url" in table:
                options += ["--index-url", table["index-url"]]
            for index in table.get("index", ()):
                if "url" in index and not index.get("explicit"):
                    option = "--index-url" if index.get("default") else "--extra-index-url"
                    options += [option, index["url"]]
    for variable, option in _UV_VARIABLES.items():
        value = os.environ.get(variable, "")
        for url in filter(None, value.split(",") if option == "--find-links" else value.split()):
            name, _, rest = url.partition("=")
            options += [option, rest if "://" in rest and "://" not in name else url]
    return options
