"""A pytest that the engine started. It is set up once, and then forked for each session.

It waits before the first conftest file, so it holds pytest and its plugins but no user's code.
"""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import pytest

from .invocation import describe
from .preloading import Preloader
from .protocol import Exited, Forked, Preload, decode, send

PRELOADER = pytest.StashKey[Preloader]()


def serve(config: pytest.Config, descriptor: int) -> str:
    """Return a session's folder, in the process that is to run that session."""
    invocation = describe(config)
    # Garbage collections need not walk pytest and its plugins again and again.
    gc.freeze()
    gc.enable()
    preloader = Preloader()
    with open(descriptor, "rb") as commands, suppress(ConnectionError, KeyboardInterrupt):
        send(descriptor, invocation)
        for command in map(decode, commands):
            if isinstance(command, Preload):
                config.stash[PRELOADER] = preloader
                send(descriptor, preloader.load(command.modules))
            elif not command.fork:
                send(descriptor, Forked(os.getpid()))
                return str(command.folder)
            elif _fork(descriptor):
                return str(command.folder)
    os._exit(0)


def _fork(descriptor: int) -> bool:
    """Fork, and return True in the child. A signal handler reports when the child ends."""
    sys.stdout.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    child = os.fork()

    def report(number: int, frame: Any) -> None:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            with suppress(ConnectionError):
                send(descriptor, Exited(os.waitstatus_to_exitcode(status)))

    if child:
        signal.signal(signal.SIGCHLD, report)
        send(descriptor, Forked(child))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    return child == 0
