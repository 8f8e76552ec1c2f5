"""Where index settings are kept. Knowing that is cheap; reading them takes a start of pip."""

import os
import re
from pathlib import Path

from endian.settings import user_folder

_VARIABLE = re.compile(r"(PIP|UV|POETRY)_.*(INDEX|LINKS|CONFIG|HOST|CERT|PROXY|HTTP_BASIC).*")


def uv_files() -> list[Path]:
    """The user's and the system's, in that order."""
    return [
        user_folder("config") / "uv/uv.toml",
        Path("/etc/xdg/uv/uv.toml"),
        Path("/etc/uv/uv.toml"),
    ]


def index_files(prefix: str) -> list[Path]:
    """Settings outside the project, and folders of wheels. `prefix` is the host environment's."""
    folders = (
        user_folder("config") / "pip",
        os.path.expanduser("~/.pip"),  # noqa: PTH111 - pathlib's fails for a user with no home
        prefix,
        "/etc",
        "/etc/xdg/pip",
    )
    named = [os.environ.get(f"{tool}_CONFIG_FILE", "") for tool in ("PIP", "UV")]
    named += os.environ.get("PIP_FIND_LINKS", "").split()
    named += os.environ.get("UV_FIND_LINKS", "").split(",")
    return [*(Path(f, "pip.conf") for f in folders), *uv_files(), *map(Path, filter(None, named))]


def index_variables() -> list[tuple[str, str]]:
    return sorted(item for item in os.environ.items() if _VARIABLE.fullmatch(item[0]))
