"""`--endian=big` on a little-endian host: the whole session runs in the guest."""

import signal
import sys
import tempfile
from pathlib import Path

import pytest

from endian.core.errors import HostError
from endian.qemu.container import shell_status
from endian.qemu.progress import note
from endian.qemu.pytest_runs.journal.files import Journal, Progress, cause_of_death
from endian.qemu.pytest_runs.launch.guest import Guest

_STOPPED_FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGPIPE)


def run(config: pytest.Config) -> int:
    if not all(isinstance(plugin, str) for plugin in config.invocation_params.plugins or ()):
        note("plugin objects given to pytest.main() stay on the host; give module names instead")
    guest = Guest(config)
    progress = Progress()
    with tempfile.TemporaryDirectory(prefix="endian-pytest-") as folder:
        journal = Journal.create(
            Path(folder, "s390x"), {"byte_order": "big", "header": guest.header()}
        )
        code = guest.container.run(guest.pytest(journal))
        for event in journal.read():
            progress.follow(event)
    if reason := progress.unproven(code):
        raise HostError(reason)
    if code == -signal.SIGINT:
        return pytest.ExitCode.INTERRUPTED
    if progress.crashed(code):
        verb = "was stopped" if code in _STOPPED_FROM_OUTSIDE else "crashed"
        print(file=sys.stderr)
        note(f"the s390x interpreter {verb} ({cause_of_death(code)}) {progress.whereabouts}")
        return shell_status(code) or pytest.ExitCode.TESTS_FAILED
    return code
