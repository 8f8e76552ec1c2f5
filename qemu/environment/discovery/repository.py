"""Whether a project's build takes its version from git."""

import re
from pathlib import Path

from endian.qemu.environment.discovery.metadata import ProjectMetadata

_ASKS_GIT = re.compile(
    rb"setuptools.scm|use_scm_version|hatch.vcs|version(eer|ingit)|(dynamic|git).versioning"
    rb"""|\bgit['", ]+(describe|rev-parse)|source *= *["']scm"""
)
_LOOKS_ABOVE = re.compile(rb"""\broot["']? *[=:] *["']\.\.|search_parent_directories""")


def in_repository(root: Path) -> bool:
    """Whether git tracks the project. A repository above a source release does not count."""
    if (root / "PKG-INFO").is_file():
        return (root / ".git").exists()
    return any((folder / ".git").exists() for folder in (root, *root.parents))


def asks_git(project: ProjectMetadata) -> bool:
    """Whether the project's build files show that it takes its version from git."""
    return in_repository(project.root) and _says(project, _ASKS_GIT)


def has_scm_version(project: ProjectMetadata) -> bool:
    """Whether setuptools-scm finds a repository. It looks above the project only if told to."""
    return (project.root / ".git").exists() or _says(project, _LOOKS_ABOVE)


def _says(project: ProjectMetadata, pattern: re.Pattern[bytes]) -> bool:
    paths = (project.root / name for name in ("pyproject.toml", "setup.cfg", *project.hooks))
    return any(pattern.search(path.read_bytes()) for path in paths if path.is_file())
