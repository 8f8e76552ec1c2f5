"""Shows the guest's reports as this session's own.

Going through pytest's hooks, as xdist does, gives one summary, JUnit file and exit code.
"""

from collections.abc import Sequence
from typing import Any
from warnings import WarningMessage

import pytest

from endian.qemu.pytest_runs.journal import reports
from endian.qemu.pytest_runs.journal.events import PlainReport, Warned


class Replay:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._warnings = 0
        self._judged: set[str] = set()

    def show(
        self, test: Sequence[PlainReport], verdict: str | None = None, trace: Sequence[str] = ()
    ) -> None:
        hook = self._config.hook
        decoded = [reports.decode(plain, verdict, trace) for plain in test]
        if verdict:
            self._judged.add(decoded[0].nodeid)
        if isinstance(decoded[0], pytest.CollectReport):
            hook.pytest_collectreport(report=decoded[0])
            return
        where = {"nodeid": decoded[0].nodeid, "location": decoded[0].location}
        hook.pytest_runtest_logstart(**where)
        for report in decoded:
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(**where)

    def warn(self, event: Warned) -> None:
        self._warnings += 1
        category = type(event.category, (Warning,), {})
        message = WarningMessage(category(event.message), category, event.filename, event.lineno)
        nodeid = event.nodeid and event.nodeid + reports.TAG
        warning = {"warning_message": message, "when": "runtest", "location": None}
        self._config.hook.pytest_warning_recorded.call_historic(
            kwargs={**warning, "nodeid": nodeid}
        )

    def announce(self, title: str) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.verbose >= 0:
            terminal.ensure_newline()
            if self._config.get_terminal_writer().width_of_current_line:
                terminal.write_line("")
            terminal.write_sep("-", title)
            terminal.flush()

    def amend_summary(self, terminal: Any) -> None:
        """Keep what is left of pytest's summary from counting the guest's reports again."""
        option = self._config.option
        if hasattr(option, "max_warnings"):
            # The guest has held its own warnings to the limit.
            limit = option.max_warnings
            limit = self._config.getini("max_warnings") if limit is None else limit
            native = len(terminal.stats.get("warnings", ())) - self._warnings
            if limit not in (None, "") and native <= int(limit):
                option.max_warnings = native + self._warnings
        if option.reportchars == "fE":  # The default; whoever gives -r gets pytest's own list.
            self._list_only_unjudged(terminal)

    def _list_only_unjudged(self, terminal: Any) -> None:
        list_all = terminal.short_test_summary

        def short_test_summary() -> None:
            stats = terminal.stats
            terminal.stats = {
                kind: [each for each in found if getattr(each, "nodeid", "") not in self._judged]
                for kind, found in stats.items()
            }
            try:
                list_all()
            finally:
                terminal.stats = stats

        terminal.short_test_summary = short_test_summary
