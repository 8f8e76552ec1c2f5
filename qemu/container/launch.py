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
    """A command to run in a guest. `argv[0]` is looked up on the guest's PATH."""

    argv: Sequence[str]
    cwd: Path | None = None
    # These override the host's variables and the setting `env`. None unsets a variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # Folders to put first on PATH.
    path: Sequence[Path] = ()
    # A folder with lib/pythonX.Y/site-packages. Every Python in the guest imports from it.
    packages: Path | None = None
    # Host paths under /usr or /etc that the guest must see. It sees all others anyway.
    binds: Sequence[Path] = ()
    # Maps paths in the guest to the host's files or folders that are mounted there, in this order.
    # The backend `direct` cannot do this.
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
    """Return the guest's variables. `root` is where it finds the image's files, if not at /."""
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
        "PYTHONPATH": _without_installed_packages(os.environ.get("PYTHONPATH", "")) or None,
        "SHELL": f"{root}/bin/bash",
        **configured,
        **launch.env,
    }
    folders = (*launch.path, shim / "bin", variables["PATH"])
    variables["PATH"] = ":".join(str(folder) for folder in folders if folder)
    return {name: value for name, value in variables.items() if value is not None}


def _without_installed_packages(search_path: str) -> str:
    """Drop the folders that an installer filled, because they may hold the host's machine code."""
    entries = filter(None, search_path.split(":"))
    return ":".join(entry for entry in entries if not any(Path(entry).glob("*.dist-info")))
