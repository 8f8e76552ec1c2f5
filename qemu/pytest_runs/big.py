"""`--endian=big` on a little-endian host: the whole session runs in the guest."""

import signal
import sys
import tempfile
from pathlib import Path

import pytest

from endian.core.errors import HostError
from endian.progress import note
from endian.qemu.foreground import wait
from endian.qemu.pytest_runs.baseline import known_failures
from endian.qemu.pytest_runs.journal.events import Orders
from endian.qemu.pytest_runs.journal.files import Journal
from endian.qemu.pytest_runs.journal.progress import Progress, cause_of_death
from endian.qemu.pytest_runs.launch.guest import Guest

_STOPPED_FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGPIPE)


def run(config: pytest.Config) -> int:
    if not all(isinstance(plugin, str) for plugin in config.invocation_params.plugins or ()):
        note("plugin objects given to pytest.main() stay on the host; give module names instead")
    known_failures(config.known_args_namespace, config.invocation_params.dir)  # To fail early.
    progress = Progress()
    with tempfile.TemporaryDirectory(prefix="endian-pytest-") as folder:
        guest = Guest(config, Path(folder), once=True)
        orders = Orders("big", guest.header(), guest.description.caveats)
        journal = Journal.create(Path(folder, "s390x"), orders)
        sys.stdout.flush()
        sys.stderr.flush()
        code = wait(guest.start_pytest(journal))
        for event in journal.read():
            progress.follow(event)
    if reason := progress.unproven(code):
        raise HostError(reason)
    if code == -signal.SIGINT or progress.withdrawn:
        return pytest.ExitCode.INTERRUPTED
    if progress.crashed(code):
        verb = "was stopped" if code in _STOPPED_FROM_OUTSIDE else "crashed"
        print(file=sys.stderr)
        note(f"the s390x interpreter {verb} ({cause_of_death(code)}) {progress.whereabouts}")
        # A signal, as a shell reports it.
        return 128 - code if code < 0 else code or pytest.ExitCode.TESTS_FAILED
    if code == pytest.ExitCode.OK and (missed := progress.unfinished()):
        for line in f"the s390x run stopped early, so it fails: {missed}".splitlines():
            note(line)
        return pytest.ExitCode.TESTS_FAILED
    return code
