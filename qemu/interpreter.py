"""The Python that runs a project's tests natively. It need not be the one that runs endian."""

import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from endian.checkout import files_above
from endian.core.errors import MalformedError

# The first entry of sys.path is the working directory, whose files must not shadow these modules.
_DESCRIBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json
print()
print(json.dumps([sys.prefix, "%d.%d.%d" % sys.version_info[:3], sys.path]))
"""


@dataclass(frozen=True)
class Interpreter:
    """A description of a Python environment, as plain data that can pass between processes."""

    prefix: str
    version: str
    """The full version, as in 3.10.13."""
    path: tuple[str, ...]
    """The interpreter's `sys.path`."""

    @classmethod
    def current(cls) -> "Interpreter":
        return cls(sys.prefix, platform.python_version(), tuple(sys.path))

    @classmethod
    def of(cls, python: str) -> "Interpreter":
        """Start the program `python`, and have it describe itself."""
        try:
            command = [python, "-c", _DESCRIBE]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            prefix, version, path = json.loads(done.stdout.splitlines()[-1])
        except (OSError, IndexError, TypeError, ValueError):
            raise MalformedError(
                f"{python} does not run as Python; name the project's interpreter with --python"
            ) from None
        return cls(prefix, version, tuple(path))

    @property
    def site_folders(self) -> list[str]:
        """The folders of installed packages. Installing or removing a package changes one."""
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        return [p for p in self.path if p and (p.endswith("-packages") or p in given)]


def find_python(given: str | None = None) -> str:
    """Return the path of the project's interpreter. `given` is the value of `--python`.

    The order is: the active environment, the nearest `.venv` in or above the working directory,
    and the `python` on PATH. Symlinks are kept, because a virtual environment's interpreter is a
    link to a Python outside it.
    """
    if given is not None:
        path = Path(os.path.expanduser(given))  # noqa: PTH111 - pathlib's fails for an unknown user
        found = shutil.which(path / "bin/python") or shutil.which(path if "/" in given else given)
        if not found:
            raise MalformedError(f"--python: {given!r} is no interpreter or environment")
        return str(Path(found).absolute())
    own = Path(sys.prefix)
    active = [Path(f) for f in map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")) if f]
    # conda's base environment is active in every shell, and endian's own may lack the project.
    doubtful = [folder for folder in active if folder == own or (folder / "condabin").is_dir()]
    folders = [folder for folder in active if folder not in doubtful]
    folders += [python.parent.parent for python in files_above(Path.cwd(), ".venv/bin/python")]
    folders += doubtful
    if sys.prefix != sys.base_prefix and Path.cwd().is_relative_to(own.parent):
        folders.append(own)  # As in `venv/bin/endian`, where the environment was not activated.
    for candidate in (*(f"{folder}/bin/python" for folder in folders), "python", "python3"):
        if found := shutil.which(candidate):
            return str(Path(found).absolute())
    raise MalformedError("no Python environment was found; name the project's with --python")
