"""The next `--endian=big` run, begun before it is due.

pytest takes longer to set itself up on s390x than to run a short test. So it does that early, and
waits just before it loads the first conftest file.
"""

import socket
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from endian.qemu.environment.survey.changes import state
from endian.qemu.pytest_runs.launch.forked import Forked, StaleParentError, answer


def imported_from(checkouts: Iterable[Path], loaded: Iterable[str]) -> bool:
    """Whether a run has used the user's code already, as for a plugin. That must not run early."""
    roots = tuple(f"{root.resolve()}/" for root in checkouts)
    return any(str(Path(f).resolve()).startswith(roots) for f in loaded if f.endswith(".py"))


class HeadStart:
    """`run` waits for an answer to `client`. It has read `loaded`; the checkouts hold `names`."""

    def __init__(
        self, run: Forked, client: socket.socket, loaded: Iterable[str], names: Collection[str]
    ) -> None:
        self._run, self._client, self._names = run, client, set(names)
        self._states = {file: state(file) for file in loaded}

    def serves(self, saved: Iterable[str], names: Collection[str]) -> bool:
        """Only after edits to Python files. Any other change may alter how pytest starts."""
        return (
            self._names == set(names)
            # The rest came and went, as an editor's temporary files do.
            and all(name.endswith(".py") for name in self._names.intersection(saved))
            and all(state(file) == known for file, known in self._states.items())
            and self._run.poll() is None
        )

    def release(self) -> Forked:
        answer(self._client, True)
        return self._run

    def withdraw(self) -> None:
        answer(self._client, False)
        with suppress(StaleParentError), self._run:
            self._run.wait()
