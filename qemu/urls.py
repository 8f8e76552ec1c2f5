"""Addresses of mirrors and indexes: their logins, and those that name local files."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import Request


def without_password(url: str) -> str:
    """`url` as messages may show it."""
    return re.sub(r"(?<=://)[^/]*@", "", url)


def add_login(request: Request, login: str) -> None:
    """`login` is `user:password`. It is left off redirects, and so goes to this host alone."""
    token = base64.b64encode(login.encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {token}")


def path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))
