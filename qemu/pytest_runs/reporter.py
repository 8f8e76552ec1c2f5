"""Keeps pytest's terminal reporter in place under `--endian=both`.

One that is not derived from it cannot show the guest's reports, and would drop the verdicts.
"""

import pytest
from _pytest.terminal import TerminalReporter

_NAME = "terminalreporter"


class ReporterKeeper:
    def __init__(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager
        self._own: TerminalReporter | None = None
        self._refused: list[str] = []
        self._plugins.register(self, "endian-reporter")

    @pytest.hookimpl(tryfirst=True)
    def pytest_plugin_registered(self, plugin: object) -> None:
        if isinstance(plugin, TerminalReporter):
            self._own = plugin
        elif self._own and plugin is self._plugins.get_plugin(_NAME):
            self._refused.append(type(plugin).__module__.partition(".")[0])
            self._plugins.unregister(plugin)
            self._plugins.register(self._own, _NAME)

    def pytest_report_header(self) -> list[str]:
        return [
            f"endian: {name} cannot show two runs, so its report is off" for name in self._refused
        ]
