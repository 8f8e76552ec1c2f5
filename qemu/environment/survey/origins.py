"""Where a project says that its packages come from."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from endian.qemu.urls import path_of


@dataclass(frozen=True)
class IndexAddress:
    """A package index, as uv, Poetry or a lock declares it."""

    url: str
    """Empty for the one that pip would use."""
    name: str = ""
    flat: bool = False
    """One page or folder holds all its files, as with `--find-links`."""


@dataclass(frozen=True)
class Origin:
    """The one place to get a package. With no field set, that is one which endian cannot read."""

    index: IndexAddress | None = None
    folder: Path | None = None
    files: tuple[str, ...] = ()
    """URLs of wheels and source releases, which may end in `#sha256=...`."""
    one_of: tuple[IndexAddress, ...] = ()
    """Indexes of which one served the host's copy, and is the only one to use."""

    @classmethod
    def of(cls, where: str, base: Path, subfolder: str = "") -> "Origin":
        """From a URL, or a path that may be relative to `base`."""
        url = url_of(where, base)
        if url.startswith("file:") and path_of(url).is_dir():
            return cls(folder=(path_of(url) / subfolder).resolve())
        archive = re.search(r"\.(whl|zip|tar\.gz)$", urlsplit(url).path)
        return cls(files=(url,)) if archive and re.match("file:|https?:", url) else cls()


def url_of(where: str, base: Path) -> str:
    where = where.strip()
    if "://" in where:
        return where
    return (base / Path(where.removeprefix("file:")).expanduser()).resolve().as_uri()
