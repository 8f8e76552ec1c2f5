"""The command line that starts pytest, natively or in a guest."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from endian.qemu import cache
from endian.qemu.plugin import bootstrap
from endian.settings import Settings

BOOTSTRAP = Path(bootstrap.__file__).parent
# What endian lends to an environment that lacks it: a module, and the pure Python that it needs.
_SPARES = {
    "pytest": ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"),
    "xdist": ("xdist", "execnet"),
}
_NARROWING = ("--lf", "--last-failed", "--sw", "--stepwise", "--sw-skip", "--stepwise-skip")
_ASKS_FOR_WORKERS = re.compile(r"-n(\d+|auto|logical)?|--numprocesses(=.*)?")


class StartOptions(NamedTuple):
    """What `start_pytest.py` does before it runs pytest."""

    # The whole of `sys.path`, if it is not to be the interpreter's own.
    path: Sequence[str] = ()
    # Folders to put before it and after it.
    first: Sequence[str] = ()
    last: Sequence[str] = ()
    # For each module that may be missing, a folder that has it.
    spares: Mapping[str, str] = {}
    # Variables that have done their work once Python has started.
    unset: Sequence[str] = ()

    def arguments(self) -> list[str]:
        return [str(BOOTSTRAP / "start_pytest.py"), json.dumps(self, ensure_ascii=False)]


def spares(settings: Settings, arguments: Sequence[str]) -> dict[str, str]:
    """Folders with links to endian's own pytest, and to its xdist if `arguments` need it."""
    words = [*arguments, *os.environ.get("PYTEST_ADDOPTS", "").split()]
    wanted = ["pytest", "xdist"] if any(map(_ASKS_FOR_WORKERS.fullmatch, words)) else ["pytest"]
    return {module: str(_spare(settings, module)) for module in wanted}


def _spare(settings: Settings, module: str) -> Path:
    specs = filter(None, map(find_spec, _SPARES[module]))
    files = [Path(str(spec.origin)) for spec in specs]
    paths = [file.parent if file.name == "__init__.py" else file for file in files]
    # Their records have their versions, and the entry point by which pytest finds xdist.
    for path in paths[:]:
        paths += path.parent.glob(f"{path.name.replace('xdist', 'pytest_xdist')}-*.dist-info")

    def fill(folder: Path) -> None:
        for path in paths:
            (folder / path.name).symlink_to(path)

    return cache.publish_sealed(cache.scratch(settings) / "spares" / cache.digest(paths), fill)


def everything(arguments: Sequence[str]) -> list[str]:
    """pytest's arguments, less the files, the tests and the options that narrow a run."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = pairwise(["", *arguments[:end], "-k", "", "--maxfail=0", *arguments[end:]])
    return [w for before, w in words if w not in _NARROWING and not _names_tests(before, w)]


def _names_tests(before: str, word: str) -> bool:
    file = word.partition("::")[0]
    is_value = before.startswith(("--ignore", "--deselect", "--cov")) and "=" not in before
    return file.endswith(".py") and Path(file).is_file() and not is_value
