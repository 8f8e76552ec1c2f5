"""Whether a project's build takes its version from git."""

import re
from pathlib import Path

from endian.qemu.environment.survey.metadata import Declared

_ASKS_GIT = re.compile(
    rb"setuptools.scm|use_scm_version|hatch.vcs|version(eer|ingit)|(dynamic|git).versioning"
    rb"""|\bgit['", ]+(describe|rev-parse)|source *= *["']scm"""
)
_LOOKS_ABOVE = re.compile(rb"""\broot["']? *[=:] *["']\.\.|search_parent_directories""")


def in_repository(root: Path) -> bool:
    """In a worktree or a submodule, `.git` is a file. A source release states its own version."""
    if (root / "PKG-INFO").is_file():
        return (root / ".git").exists()
    return any((folder / ".git").exists() for folder in (root, *root.parents))


def asks_git(project: Declared) -> bool:
    """Whether the project's build files show that it takes its version from git."""
    return in_repository(project.root) and _says(project, _ASKS_GIT)


def has_scm_version(project: Declared) -> bool:
    """setuptools-scm takes a repository above the project for a stranger's, unless told."""
    return (project.root / ".git").exists() or _says(project, _LOOKS_ABOVE)


def _says(project: Declared, pattern: re.Pattern[bytes]) -> bool:
    paths = (project.root / name for name in ("pyproject.toml", "setup.cfg", *project.hooks))
    return any(pattern.search(path.read_bytes()) for path in paths if path.is_file())
