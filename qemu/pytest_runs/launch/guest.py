"""Starting this session's pytest again, in the guest or in its twin."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from endian.core.errors import needs_extra
from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.journal.files import Journal

with needs_extra("qemu"):
    from endian.qemu.checkout import find_root
    from endian.qemu.container import Container, Launch
    from endian.qemu.progress import note
    from endian.qemu.project import prepare
    from endian.qemu.settings import load_settings


class Guest:
    """The project's environment in a container. Making one builds whatever is missing."""

    def __init__(self, config: pytest.Config, *, twin: bool = False) -> None:
        self._config = config
        options = config.known_args_namespace
        settings = load_settings(
            config.rootpath, image=options.endian_image, backend=options.endian_backend
        )
        with needs_extra("qemu"):
            self._environment = prepare(
                settings, find_root(config.rootpath) or config.rootpath, twin=twin
            )
            self.container = Container(self._environment.image, settings)
        self.image, self.versions = self._environment.image, self._environment.versions
        if not twin:
            for line in self._environment.notes:
                note(line)

    def header(self) -> list[str]:
        return [
            f"image {self.image.suite} (Python {self.image.python_version}), "
            f"backend {self.container.backend.name}",
            *header.libraries(self.versions),
        ]

    def pytest(self, journal: Journal, extra: Sequence[str] = ()) -> Launch:
        """The user's own command. `addopts` and `PYTEST_ADDOPTS` apply again over there."""
        config = self._config
        invocation = config.invocation_params
        arguments = list(map(str, invocation.args))
        end = arguments.index("--") if "--" in arguments else len(arguments)
        arguments[end:end] = extra
        ours = [f"--endian-run={journal.folder}"]
        if not config.pluginmanager.has_plugin("endian"):
            # Loaded by module name; the guest's entry point would load it a second time.
            ours += ["-p", "no:endian"]
        for name in invocation.plugins or ():
            if isinstance(name, str):
                ours += ["-p", name]
        return self._environment.launch(
            ["python3", *_python_options(), "-m", "pytest", *ours, *arguments],
            cwd=invocation.dir,
        )


def _python_options() -> list[str]:
    """The options of this interpreter that change what tests see."""
    options = [f"-W{option}" for option in sys.warnoptions]
    options += ["-O"] * sys.flags.optimize + ["-b"] * sys.flags.bytes_warning
    if sys.flags.dev_mode:
        options.append("-Xdev")
    # `python -m pytest` and `python -c` can import from the current folder; `pytest` cannot.
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        options.append("-P")
    return options
