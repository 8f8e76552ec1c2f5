"""Addresses of mirrors and indexes: their logins, and those that name local files."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit


def without_password(url: str) -> str:
    """Return the address without its login, so that messages can show it."""
    return re.sub(r"(?<=://)[^/]*@", "", url)


def path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))
