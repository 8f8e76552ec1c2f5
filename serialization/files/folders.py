"""Folders that hold a model, as the Hugging Face cache lays them out."""

import os
from pathlib import Path

from endian.core.errors import MalformedError

_SHARED_STORE = "blobs/.huggingface-shared-blobs"


def snapshot(folder: Path) -> Path:
    """Return the revision to read if `folder` is a repository in the cache, and else `folder`."""
    if not (folder / "snapshots").is_dir():
        return folder
    revisions = {path.name: path for path in sorted(folder.glob("snapshots/*/"))}
    main = folder / "refs" / "main"
    if main.is_file() and (found := revisions.get(main.read_text("ascii", "replace").strip())):
        return found
    if len(revisions) > 1:
        raise MalformedError(f"say which of its snapshots to read: {', '.join(revisions)}")
    return next(iter(revisions.values()), folder)


def allowed_folders(base: Path) -> list[Path]:
    """Return the real folders in which a model's files may lie.

    `base` is its main file, or its folder.
    """
    folders = [base.parent.resolve(), base.resolve().parent] if base.is_file() else [base.resolve()]
    return folders + [folder for home in folders for folder in _blob_folders(home)]


def _blob_folders(home: Path) -> list[Path]:
    """Find the cache's folders of blobs, if it moves large files to a store that is shared."""
    for repository in home, *home.parents:
        # Unlike Path.is_file, this does not raise on a folder that is someone else's.
        if os.path.isfile(repository.parent / _SHARED_STORE):  # noqa: PTH113
            stores = repository / "blobs", repository.parent / "blobs"
            return [store for store in stores if store.is_dir()]
    return []


def files_ending(folder: Path, suffix: str) -> list[Path]:
    """List the files that end in `suffix`, in any letter case.

    Hidden files are left out, because macOS adds one beside each file that it copies.
    """
    return [path for path in sorted(folder.glob("[!.]*")) if path.name.lower().endswith(suffix)]
