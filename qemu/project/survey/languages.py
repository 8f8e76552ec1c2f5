"""The languages that a project is written in."""

import re

from endian.qemu.project.survey.metadata import Declared

_RUST_TOOLS = frozenset({"maturin", "setuptools-rust", "puccinialin"})
_GO_TOOLS = frozenset({"setuptools-golang"})


def unsupported_language(project: Declared) -> str | None:
    """The language that `project` cannot be built without, if the toolchain lacks it."""
    tools = {requirement.name for requirement in project.build_requires}
    if tools & _RUST_TOOLS or project.backend.startswith("maturin"):
        return "Rust"
    if tools & _GO_TOOLS:
        return "Go"
    for name in ("meson.build", "CMakeLists.txt"):
        if (project.root / name).is_file():
            # Only the opening call: a language enabled later is often optional.
            text = re.sub(rb"#.*", b"", (project.root / name).read_bytes())
            call = re.search(rb"\bproject\s*\(\s*\S+?[\s,]([^)]*)", text, re.I)
            words = re.split(rb"[\s,\[\]']+", call[1].lower()) if call else []
            for language in ("Fortran", "Rust", "CUDA"):
                if language.lower().encode() in words:
                    return language
    return None
