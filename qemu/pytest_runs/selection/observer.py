"""Hears each function start, and gives it to the activity that it belongs to."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from endian.qemu.pytest_runs.selection.activity import Activity
from endian.qemu.pytest_runs.selection.causes import ONLOOKERS, is_loaded, name_of
from endian.qemu.pytest_runs.selection.mentions import TopStatement
from endian.qemu.pytest_runs.selection.reach import Dependence, Namespace

UNSEEN = "code that could not be watched"


class _Import(NamedTuple):
    code: CodeType
    home: Namespace
    by_line: dict[int, Activity]


class Observer:
    def __init__(self) -> None:
        self.reach = Dependence()
        # What happens outside any test or fixture.
        self.outside = self._current = Activity(self.reach)
        self._imports: dict[int, _Import] = {}
        self._importing = False
        # By id, since a code object is slow to hash. Holding one keeps its id from another.
        self._ignored: dict[int, CodeType] = {}
        self._counted: set[int] = set()
        ignored, counted, entered = self._ignored, self._counted, self._entered

        def on_event(frame: FrameType, event: str, _: object) -> None:
            key = id(frame.f_code)
            if key not in ignored and key not in counted and event == "call":
                entered(frame)

        self._hook = on_event

    def listen(self) -> None:
        """Tracing costs half of what profiling does, but coverage may have taken it."""
        self.stop()
        (sys.setprofile if sys.gettrace() else sys.settrace)(self._hook)

    def stop(self) -> None:
        if sys.gettrace() is self._hook:
            sys.settrace(None)
        if sys.getprofile() is self._hook:
            sys.setprofile(None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        listening = self._is_listening()
        self.stop()
        try:
            yield
        finally:
            if listening:
                self.listen()

    @contextmanager
    def activity(self) -> Iterator[Activity]:
        """Its `cause` is known once the block has ended."""
        was_listening, outer = self._is_listening(), self._current
        self.stop()
        self._settle(outer)
        self._current = current = Activity(self.reach)
        self._counted.clear()
        self.listen()
        try:
            yield current
        finally:
            unseen = None if self._is_listening() else UNSEEN
            self.stop()
            self._settle(current)
            current.cause = current.cause or unseen
            if current.cause:
                current.mark_changes(current.cause)
            self._current = outer
            self._counted.clear()
            if was_listening:
                self.listen()

    def settle_outside(self) -> None:
        with self.paused():
            self._settle(self.outside)

    def before_collection(self, phase: str, details: object) -> None:
        """For `gc.callbacks`. A test that collects may check that a module's values are gone."""
        caller = sys._getframe().f_back
        if phase == "start" and caller and "collect" in caller.f_code.co_names:
            self._current.let_go()
            kept = {key: each for key, each in self._imports.items() if is_loaded(each.home)}
            if len(kept) < len(self._imports):
                self._imports = kept
                self._current.cause = self._current.cause or UNSEEN

    def _is_listening(self) -> bool:
        return sys.gettrace() is self._hook or sys.getprofile() is self._hook

    def _entered(self, frame: FrameType) -> None:
        try:
            self._place(frame)
        except Exception:  # A fault of ours must not become the test's.
            self._current.cause = self._current.cause or UNSEEN

    def _place(self, frame: FrameType) -> None:
        code, home, causes = frame.f_code, frame.f_globals, self.reach.causes
        module, cause = name_of(home), None
        if causes.is_trusted(module):
            cause = causes.of_function(module, code.co_name)
            if not cause:
                self._ignored[id(code)] = code
                return
        elif code.co_name == "<module>" and home.get("__file__") == code.co_filename:
            self.reach.known.add(module)
            self._imports[id(code)] = _Import(code, home, {})
            self._importing = True
            self._counted.clear()
            return
        elif frame.f_back and name_of(frame.f_back.f_globals) in ONLOOKERS:
            return
        activity = self._line_being_imported(frame) if self._importing else None
        if activity is None:
            self._importing, activity = False, self._current
            if not cause:
                self._counted.add(id(code))
        if cause:
            activity.cause = activity.cause or cause
        elif id(code) not in activity.ran:
            activity.enter(frame)

    def _line_being_imported(self, frame: Any) -> Activity | None:
        while frame := frame.f_back:
            if found := self._imports.get(id(frame.f_code)):
                if frame.f_lineno not in found.by_line:
                    found.by_line[frame.f_lineno] = Activity(self.reach)
                return found.by_line[frame.f_lineno]
        return None

    def _settle(self, activity: Activity) -> None:
        """Follow the imports that have ended, until nothing is new: modules import each other."""
        if not self._imports:
            return
        imports, size = list(reversed(self._imports.values())), -1
        self._imports.clear()
        parsed: dict[int, list[TopStatement]] = {}
        while size != self.reach.size:
            size = self.reach.size
            for each in imports:
                cause = self._follow(each, parsed)
                activity.import_cause = activity.import_cause or cause
        activity.reconsider()

    def _follow(self, module: _Import, parsed: dict[int, list[TopStatement]]) -> str | None:
        reach, (code, home, by_line) = self.reach, module
        if compiled := reach.causes.of_module(name_of(home)):
            return compiled
        if id(code) not in parsed:
            # Most modules reach nothing, and need not be parsed.
            said = reach.mentions(code)
            named = reach.named(said._replace(names=said.names.union(home)), home)
            if not reach.of_mentions(said, home, named) and not any(
                each.reconsider() for each in by_line.values()
            ):
                return None
            parsed[id(code)] = reach.statements(home)
        found = None
        for statement in parsed[id(code)]:
            ran = [each for line, each in by_line.items() if line in statement.lines]
            cause = next(filter(None, (each.reconsider() for each in ran)), None)
            if cause := reach.follow(statement, home, cause):
                found = found or cause
                for each in ran:
                    each.mark_changes(cause)
        return found
