"""Folders that hold a model, as the Hugging Face cache lays them out."""

from pathlib import Path

from endian.core.errors import MalformedError


def snapshot(folder: Path) -> Path:
    """The revision to read, if `folder` is a repository in the cache. Any other is itself."""
    if not (folder / "snapshots").is_dir():
        return folder
    revisions = {path.name: path for path in sorted(folder.glob("snapshots/*/"))}
    main = folder / "refs" / "main"
    if main.is_file() and (found := revisions.get(main.read_text("ascii", "replace").strip())):
        return found
    if len(revisions) > 1:
        raise MalformedError(f"say which of its snapshots to read: {', '.join(revisions)}")
    return next(iter(revisions.values()), folder)


def files_ending(folder: Path, suffix: str) -> list[Path]:
    """In either letter case, and not hidden: macOS leaves such a twin of each file it copies."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.name.lower().endswith(suffix)]
