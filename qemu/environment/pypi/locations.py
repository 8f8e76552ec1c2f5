"""The files and variables that hold index settings. A change renews the environment."""

import os
import re
from pathlib import Path

from endian.qemu.urls import without_password
from endian.settings import user_folder

_VARIABLE = re.compile(r"(PIP|UV|POETRY)_.*(INDEX|LINKS|CONFIG|HOST|CERT|PROXY|BASIC|CONSTRAINT).*")


def pip_files(prefix: str) -> list[Path]:
    """Return pip's configuration files in the order that pip documents: the last one wins."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    folders: list[str | Path] = [*(f"{folder}/pip" for folder in _system_folders()), "/etc"]
    if not os.path.exists(chosen):  # noqa: PTH110
        # pathlib's expanduser fails for a user with no home.
        folders += [os.path.expanduser("~/.pip"), user_folder("config") / "pip"]  # noqa: PTH111
    files = [Path(folder, "pip.conf") for folder in (*folders, prefix)]
    return [*files, Path(chosen)] if chosen else files


def uv_files(root: Path) -> list[Path]:
    """Return every file in which uv may find settings for the project in `root`, nearest first."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    names = ("uv.toml", "pyproject.toml")
    shared = (str(user_folder("config")), *_system_folders(), "/etc")
    nearby = [folder / name for folder in (root, *root.parents) for name in names]
    return [*nearby, *(Path(folder, "uv/uv.toml") for folder in shared)]


def index_variables() -> dict[str, str]:
    """Return the variables that choose indexes, without the passwords that they may hold."""
    return {
        name: "" if name.endswith(("_PASSWORD", "_USERNAME")) else without_password(value)
        for name, value in os.environ.items()
        if _VARIABLE.fullmatch(name)
    }


def _system_folders() -> list[str]:
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
