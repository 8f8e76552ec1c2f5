"""Addresses of mirrors and indexes: their logins, and those that name local files."""

import re
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from endian.core.errors import MalformedError

# The second form is a password with an unencoded slash, which would otherwise be a bad port.
_LOGIN = re.compile(r"(?<=://)(?:[^/]*|[^/@:\s\[]+:(?!\d*/)\S*)@")


def without_password(url: str) -> str:
    """Return the address without its login, so that messages can show it."""
    return _LOGIN.sub("", url)


def split_url(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        advice = "check its host, and percent-encode any login"
        raise MalformedError(f"{without_password(url)} is not a valid address; {advice}") from None


def path_of(url: str) -> Path:
    return Path(unquote(split_url(url).path))
