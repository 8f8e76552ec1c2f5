"""What a failure's own message says about its cause."""

import re
import sys
from collections.abc import Mapping, Sequence

from endian.qemu.engine.guests import Description
from endian.qemu.engine.reports import Crash, crash_of, first_failure
from endian.qemu.engine.usage import UsedPackage
from endian.qemu.plugin.protocol import PlainReport

_MODULE = re.compile(r"(?:ModuleNotFoundError|ImportError): No module named '?([\w.]+)")
_METADATA = re.compile(r"[\w.]*PackageNotFoundError: (?:No package metadata was found for )?(\S+)")
_LIBRARY = re.compile(
    r"[\w.]*(?:OSError|ImportError): .*?([^\s/':]+): "
    r"(?:cannot open shared object file|ELF file data encoding|wrong ELF class)",
    re.DOTALL,
)
_NOT_STARTED = re.compile(r"(?:FileNotFoundError|OSError): \[Errno [28]\] [\w ]+: \w*\(?'(.+)'")
_SHELL = re.compile(r"^\S*sh: (?:line )?\d+: (.+): (?:command )?not found$", re.MULTILINE)
_TIMEOUT = re.compile(
    r"(Failed: )?Timeout\b|[\w.]*(TimeoutError|TimeoutExpired|DeadlineExceeded)\b"
    r"|[\w.]*FailedHealthCheck: .*slow"
)
# The parts of the standard library that Debian packages separately.
_SPLIT_OFF = {
    "_gdbm": "python3-gdbm",
    "_tkinter": "python3-tk",
    "ensurepip": "python3-venv",
    "tkinter": "python3-tk",
}


def timed_out(test: Sequence[PlainReport]) -> bool:
    return bool(_TIMEOUT.match(crash_of(first_failure(test)).message))


def missing(
    test: Sequence[PlainReport], used: Mapping[str, UsedPackage], guest: Description
) -> str | None:
    """The module, library or program for lack of which a test failed, and the cure."""
    failure = first_failure(test)
    crash = crash_of(failure)
    if found := _MODULE.match(crash.message):
        return _module(found[1], used, guest)
    if found := _METADATA.match(crash.message):
        return f'the distribution {found[1]}; add "{found[1]}" to python-packages'
    if found := _LIBRARY.match(crash.message):
        return f"the library {found[1]}; add its package to debian-packages"
    if program := _program(failure, crash):
        return f"the program {program}; add its package to debian-packages"
    return None


def _module(name: str, used: Mapping[str, UsedPackage], guest: Description) -> str | None:
    top = name.partition(".")[0]
    if top in _SPLIT_OFF:
        return f'the module {name}; add "{_SPLIT_OFF[top]}" to debian-packages'
    if top in sys.stdlib_module_names:
        return None  # Another version of Python.
    owners = [owner for owner, each in used.items() if top in each.modules]
    for owner in owners:
        if owner not in guest.versions:
            return f'the module {name}; add "{owner}" to python-packages'
    if any(guest.versions[owner] != used[owner].version for owner in owners):
        return None  # Another version of its package.
    if owners or top != name:
        return f"the module {name}, which was not built or not found for s390x"
    return f"the module {name}; add its distribution to python-packages"


def _program(failure: PlainReport, crash: Crash) -> str | None:
    if not crash.path.endswith("/subprocess.py"):
        return None
    if found := _NOT_STARTED.match(crash.message):
        return found[1]
    if crash.message.endswith("exit status 127."):
        found = _SHELL.search("\n".join(text for _, text in failure.sections))
        return found[1] if found else "that a shell could not find"
    return None
