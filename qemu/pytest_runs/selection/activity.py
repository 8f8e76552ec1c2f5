"""The code that ran for one purpose: a test, a fixture, or a line of a module being imported."""

from collections.abc import Hashable
from types import CodeType, FrameType, ModuleType
from typing import Any

from endian.qemu.pytest_runs.selection.causes import CODEC, is_loaded
from endian.qemu.pytest_runs.selection.reach import Dependence, Namespace, Variable

_READERS = {"open", "read_bytes", "read_text"}


class Activity:
    def __init__(self, reach: Dependence) -> None:
        self._reach = reach
        self.cause: str | None = None
        # That of a module which it imported first. The import itself may then fail on s390x.
        self.import_cause: str | None = None
        self.ran: dict[int, tuple[CodeType, Namespace, list[Any]]] = {}
        self._before: dict[tuple[Hashable, str], tuple[Variable, int]] = {}
        self._any_codec = self._reads = False

    def enter(self, frame: FrameType) -> None:
        code, home, reach = frame.f_code, frame.f_globals, self._reach
        said = reach.mentions(code)
        given = _modules_and_classes(frame) if code.co_argcount and said.names else []
        variables = reach.named(said, home, given)
        self._any_codec |= said.any_codec
        self._reads |= not said.names.isdisjoint(_READERS)
        # A file may have given the codec's name.
        doubt = CODEC if self._any_codec and self._reads else None
        self.cause = self.cause or reach.of_code(code, home, variables) or doubt
        # What is not a module's may be short-lived, and must stay so.
        self.ran[id(code)] = code, home if "__spec__" in home else {}, given
        if "__spec__" in home:
            for each in variables:
                if not reach.causes.is_trusted(str(each.owner)):
                    self.remember(each)

    def remember(self, variable: Variable) -> None:
        if variable[:2] not in self._before:
            self._before[variable[:2]] = variable, self._fingerprint(variable)

    def reconsider(self) -> str | None:
        """For when more is known, or has been imported, since the code started."""
        reach = self._reach
        for code, home, given in () if self.cause else self.ran.values():
            variables = reach.named(reach.mentions(code), home, given)
            if cause := reach.of_code(code, home, variables):
                self.cause = cause
                break
        return self.cause

    def mark_changes(self, cause: str) -> None:
        """What it stored for later may hold its results."""
        reach = self._reach
        for code, home, given in self.ran.values():
            for each in reach.named(reach.mentions(code), home, given):
                if each[:2] not in self._before and _is_data(each):  # It is new.
                    reach.mark(each, cause, value_too=False)
        for variable, before in self._before.values():
            if self._fingerprint(variable) != before:
                value = variable.namespace.get(variable.name)
                shared = callable(value) or reach.fingerprints.can_change(value)
                reach.mark(variable, cause, value_too=shared)

    def let_go(self) -> None:
        """Of the modules that have been unloaded."""
        self.ran = {key: each for key, each in self.ran.items() if is_loaded(each[1])}
        self._before = {
            key: each
            for key, each in self._before.items()
            if not isinstance(key[0], str) or is_loaded(each[0].namespace)
        }

    def _fingerprint(self, variable: Variable) -> int:
        return self._reach.fingerprints.of(variable.namespace.get(variable.name))


def _is_data(variable: Variable) -> bool:
    return not issubclass(type(variable.namespace.get(variable.name)), (type, ModuleType))


def _modules_and_classes(frame: FrameType) -> list[Any]:
    """Those among the arguments, and the class of `self`."""
    arguments = frame.f_locals
    found = [*arguments.values(), type(arguments.get(frame.f_code.co_varnames[0]))]
    return [
        each
        for each in found
        if issubclass(type(each), ModuleType)
        or (issubclass(type(each), type) and "<locals>" not in _qualified_name(each))
    ]


def _qualified_name(kind: type) -> str:
    return str(type.__dict__["__qualname__"].__get__(kind))
