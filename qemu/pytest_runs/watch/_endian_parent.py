"""A warm parent: the script forks once for each run. Any Python from 3.10 runs this file.

A client sends Python's arguments, as a line of JSON. It gets a line with the child's pid, and then
one with its exit code. In place of either it may get `stale`, and then this process has ended.
"""

# ruff: noqa: PTH108, PTH109, PTH116, PTH120, PTH123, PTH208

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading

if getattr(sys.flags, "safe_path", False):
    sys.path.insert(0, os.path.dirname(__file__))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from endian.qemu.pytest_runs.watch._endian_held import HeldImports, Noted, file_of
else:
    from _endian_held import HeldImports, file_of

del sys.path[0]


class Parent:
    """It listens at `address`. Nothing under the `unchanging` folders ever changes."""

    def __init__(
        self, descriptor: int, address: str, root: str, installed: list[str], unchanging: list[str]
    ) -> None:
        self._listener = socket.socket(fileno=descriptor)
        self._listener.set_inheritable(False)
        self._address = address
        self._noted, self._refused_file = f"{address}.noted", f"{address}.refused"
        self._held = HeldImports(root, [*installed, *unchanging])
        self._unchanging = tuple(unchanging)
        with open(self._refused_file) as file:
            self._refused = set(file.read().split())
        self._due: list[Noted] = []
        self._states: dict[str, object] = {}
        # Installing or removing a package changes one of these.
        self._watch([folder for folder in sys.path if folder.endswith("-packages")])

    def serve(self) -> None:
        while True:
            self._warm_up()
            open(f"{self._address}.idle", "w").close()
            client = self._listener.accept()[0]
            os.unlink(f"{self._address}.idle")
            with client, client.makefile("rb") as lines:
                arguments = json.loads(lines.readline() or "null")
                if arguments and not self._run(client, arguments):
                    os.unlink(self._address)  # So that the watcher knows at once.
                    client.sendall(b"stale\n")
                    return

    def _run(self, client: socket.socket, arguments: list[str]) -> bool:
        if any(_state(path) != known for path, known in self._states.items()):
            return False
        refusals = _state(self._refused_file)
        open(self._noted, "w").close()
        if not (child := os.fork()):
            os.close(client.detach())
            self._listener.close()
            self._become(arguments)
        client.sendall(b"%d\n" % child)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if _state(self._refused_file) != refusals:
            return False
        client.sendall(b"%d\n" % code)
        with open(self._noted) as file:
            noted = file.read()
        self._due += json.loads(noted) if noted.endswith("\n") else []
        return True

    def _become(self, arguments: list[str]) -> "NoReturn":
        def refuse(name: str) -> None:
            with open(self._refused_file, "a") as file:
                print(name, file=file)
            os._exit(1)

        noted, me = self._held.hand_over(refuse), os.getpid()
        try:
            code = _run_main(arguments)
            # As Python would end, but without taking every module apart.
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            if os.getpid() == me:
                with open(self._noted, "w") as file:
                    file.write(json.dumps(noted(), default=str) + "\n")
        except BaseException:
            code = 120
        os._exit(code)

    def _warm_up(self) -> None:
        """Import what the last runs did, until a client waits."""
        while not self._is_called() and (due := list(filter(self._may_hold, self._due))):
            count, ended = self._try_out(due)
            for noted in due[:count]:
                if noted[0] not in self._held and not self._is_called():
                    self._watch(list(map(file_of, self._held.add(noted).modules.values())))
            if ended and count < len(due):
                self._refused.add(due[count][0])
            self._due = due
        self._held.hide()
        sys.stdout.flush()
        gc.freeze()

    def _may_hold(self, noted: "Noted") -> bool:
        name, file, _ = noted
        parts = name.split(".")
        above = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
        wanted = name not in self._held and self._refused.isdisjoint(above)
        return wanted and (not file or self._held.is_installed(file))

    def _try_out(self, due: "list[Noted]") -> tuple[int, bool]:
        """How many of them may be held, and whether the trial came to its own end."""
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                nothing = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(nothing, stream)
                self._held.try_out(due, lambda: os.write(writer, b"."))
            finally:
                os._exit(0)
        os.close(writer)
        count, ended, listener = 0, False, self._listener.fileno()
        while not ended and listener not in select.select([reader, listener], [], [])[0]:
            passed = os.read(reader, 4096)
            count, ended = count + len(passed), not passed
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        return count, ended

    def _is_called(self) -> bool:
        return bool(select.select([self._listener], [], [], 0)[0])

    def _watch(self, paths: list[str]) -> None:
        self._states |= {p: _state(p) for p in paths if p and not p.startswith(self._unchanging)}


def _run_main(arguments: list[str]) -> int:
    """As `python ARGUMENTS` would: a script, or `-m` and a module."""
    module = arguments[0] == "-m"
    sys.argv = arguments[1:] if module else arguments
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.getcwd() if module else os.path.dirname(arguments[0]))
    try:
        if module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return int(end.code or 0)
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _state(path: str) -> object:
    try:
        if path.endswith("-packages"):
            return {name: _state(f"{path}/{name}") for name in os.listdir(path) if "." in name}
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_ctime_ns


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Parent(*json.loads(sys.argv[1])).serve()
    os._exit(0)
