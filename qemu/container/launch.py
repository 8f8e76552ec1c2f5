"""What to run, and the environment that it gets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# These point at the host's own binaries, libraries or locales.
_DROPPED = frozenset(
    {
        "BASH_ENV",
        "GCONV_PATH",
        "LANGUAGE",
        "LOCPATH",
        "PYTHONDONTWRITEBYTECODE",
        "PYTHONEXECUTABLE",
        "PYTHONHOME",
        "PYTHONPLATLIBDIR",
        "PYTHONUSERBASE",
        "QEMU_LD_PREFIX",
        "VIRTUAL_ENV",
    }
)
_DROPPED_PREFIXES = ("CONDA_", "LC_", "LD_")


@dataclass(frozen=True)
class Launch:
    """`argv[0]` is looked up on the guest's PATH."""

    argv: Sequence[str]
    cwd: Path | None = None
    # Over the host's variables and the settings'. None unsets one.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # Put first on PYTHONPATH and on PATH.
    python_path: Sequence[Path] = ()
    path: Sequence[Path] = ()
    # A folder with lib/pythonX.Y/site-packages. Every Python in the guest imports from it.
    packages: Path | None = None
    # Host paths under /usr or /etc that the guest must see. It sees all others anyway.
    binds: Sequence[Path] = ()
    # At each of these paths the guest finds another file or folder of the host. Later ones lie over
    # earlier ones. This needs a backend that has a root.
    replaced: Mapping[Path, Path] = field(default_factory=dict)


def guest_environment(
    launch: Launch,
    configured: Mapping[str, str],
    *,
    architecture: str,
    bytecode: Path,
    shim: Path,
    root: str = "",
) -> dict[str, str]:
    """`root` is where the guest finds the image's files, if not at /."""
    variables: dict[str, str | None] = {
        name: value
        for name, value in os.environ.items()
        if name not in _DROPPED and not name.startswith(_DROPPED_PREFIXES)
    }
    variables |= {
        "ENDIAN_GUEST": architecture,
        "LANG": "C.UTF-8",
        "PATH": f"{root}/usr/bin:{root}/usr/sbin",
        "PWD": str(launch.cwd),
        "PYTHONNOUSERSITE": "1",  # ~/.local may hold the host's extensions.
        "PYTHONPYCACHEPREFIX": str(bytecode),
        "PYTHONPATH": _without_installed_packages(os.environ.get("PYTHONPATH", "")),
        "SHELL": f"{root}/bin/bash",
        **configured,
        **launch.env,
    }
    for name, parts in (
        ("PATH", (*launch.path, shim / "bin", variables["PATH"])),
        ("PYTHONPATH", (*launch.python_path, variables.get("PYTHONPATH"))),
    ):
        variables[name] = ":".join(str(part) for part in parts if part) or None
    return {name: value for name, value in variables.items() if value is not None}


def _without_installed_packages(search_path: str) -> str:
    """A folder of sources suits any CPU. One that an installer filled may hold machine code."""
    entries = filter(None, search_path.split(":"))
    return ":".join(entry for entry in entries if not any(Path(entry).glob("*.dist-info")))
