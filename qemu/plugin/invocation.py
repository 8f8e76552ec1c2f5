"""Describes how this pytest was started, so that the engine can start others like it."""

import platform
import sys

import pytest

from .protocol import Invocation
from .state import module_file, runs_tests


def describe(config: pytest.Config) -> Invocation:
    options, plugins = config.known_args_namespace, config.pluginmanager
    arguments = list(map(str, config.invocation_params.args))
    files = [module_file(module) for module in list(sys.modules.values())]
    files += [argument[1:] for argument in arguments if argument.startswith("@")]
    files.append(str(config.inipath or ""))
    # `addopts` and PYTEST_ADDOPTS apply again in the other sessions, but these would not.
    named = [name for name in config.invocation_params.plugins or () if isinstance(name, str)]
    return Invocation(
        rootpath=str(config.rootpath),
        arguments=[*(f"-p{name}" for name in named), *arguments],
        options={name: value for name, value in vars(options).items() if name.startswith("endian")},
        runs_tests=runs_tests(options),
        executable=sys.executable,
        python_options=_python_options(),
        prefix=sys.prefix,
        python_version=platform.python_version(),
        path=list(map(str, sys.path)),
        plugins=[name for name, plugin in plugins.list_name_plugin() if plugin],
        loaded=list(filter(None, files)),
    )


def _python_options() -> list[str]:
    """The options of this interpreter that change what tests see."""
    options = [f"-W{option}" for option in sys.warnoptions]
    options += ["-O"] * sys.flags.optimize + ["-b"] * sys.flags.bytes_warning
    if sys.flags.dev_mode:
        options.append("-Xdev")
    return options
