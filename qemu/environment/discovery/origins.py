"""Where a project says that its packages come from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from endian.qemu.urls import path_of, split_url


@dataclass(frozen=True)
class IndexAddress:
    """A package index, as uv, Poetry or a lock declares it."""

    url: str
    """If this is empty, the index is the one that pip would use."""
    name: str = ""
    flat: bool = False
    """One page or folder holds all its files, as with `--find-links`."""


@dataclass(frozen=True)
class Origin:
    """The only place that may supply a package. With no field set, endian cannot read it."""

    index: IndexAddress | None = None
    folder: Path | None = None
    files: tuple[str, ...] = ()
    """URLs of wheels and source releases, which may end in `#sha256=...`."""
    one_of: tuple[IndexAddress, ...] = ()
    """The package must come from whichever of these indexes served the host's copy."""

    @classmethod
    def of(cls, where: str, base: Path, subfolder: str = "") -> "Origin":
        """Return the origin for a URL, or for a path that may be relative to `base`."""
        url = url_of(where, base)
        if url.startswith("file:") and path_of(url).is_dir():
            return cls(folder=(path_of(url) / subfolder).resolve())
        archive = re.search(r"\.(whl|zip|tar\.gz)$", split_url(url).path)
        return cls(files=(url,)) if archive and re.match("file:|https?:", url) else cls()


def url_of(where: str, base: Path) -> str:
    where = where.strip()
    if "://" in where:
        return where
    return (base / os.path.expanduser(where.removeprefix("file:"))).resolve().as_uri()  # noqa: PTH111
