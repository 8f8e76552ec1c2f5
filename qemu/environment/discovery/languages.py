"""The languages that a project is written in."""

import re
from pathlib import Path

from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.tree import is_test, walk

_TOOLS = {
    "Rust": {"maturin", "setuptools-rust", "puccinialin", "milksnake"},
    "Go": {"setuptools-golang"},
}
_WITHOUT_COMPILER = ("Go", "CUDA")
_FORTRAN = re.compile(r"\.(f|for|f77|f90|f95|f03|f08|pyf)(\.in|\.src)?$", re.IGNORECASE)
_CALLS_CARGO = re.compile(rb"\b(cargo|corrosion|setuptools_rust)\b", re.IGNORECASE)
_DESCRIPTION = re.compile(rb'\bDESCRIPTION\s+"[^"]*"')
_BUILD_FILES = ("meson.build", "CMakeLists.txt")
_MOST_FILES = 20_000


def languages_of(project: ProjectMetadata) -> set[str]:
    """Return the languages besides C and C++ that the project's build compiles."""
    found = _declared(project)
    files = [name for name in walk(project.root, most=_MOST_FILES) if not is_test(name)]
    if any(map(_FORTRAN.search, files)):
        found.add("Fortran")
    # Rust's compiler is a large download, and a crate may be there for another purpose.
    scripts = (project.root / name for name in (*project.hooks, *_BUILD_FILES))
    if any(name.endswith("Cargo.toml") for name in files) and any(
        _CALLS_CARGO.search(_without_comments(script)) for script in scripts
    ):
        found.add("Rust")
    return found


def unsupported_language(project: ProjectMetadata) -> str | None:
    """Return a language that `project` needs, and for which endian has no compiler."""
    return min(_declared(project).intersection(_WITHOUT_COMPILER), default=None)


def is_slow_to_build(project: ProjectMetadata) -> bool:
    """Whether the build takes minutes, as even a small Rust project's does with its crates."""
    return "Rust" in _declared(project)


def _declared(project: ProjectMetadata) -> set[str]:
    tools = {requirement.name for requirement in project.build_requires}
    tools.add(project.backend.partition(".")[0])
    found = {language for language, names in _TOOLS.items() if tools & names}
    for name in _BUILD_FILES:
        # Only the opening call: a language enabled later is often optional.
        text = _without_comments(project.root / name)
        call = re.search(rb"\bproject\s*\(\s*[^\s,)]+([^)]*)", _DESCRIPTION.sub(b"", text), re.I)
        words = re.split(rb"[\s,\[\]']+", call[1].lower()) if call else []
        found |= {name for name in ("Fortran", "Rust", "CUDA") if name.lower().encode() in words}
    return found


def _without_comments(path: Path) -> bytes:
    return re.sub(rb"#.*", b"", path.read_bytes()) if path.is_file() else b""
