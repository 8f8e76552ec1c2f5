"""Follows dependence on byte order from its causes, through variables, to the code that ran."""

import sys
import typing
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from endian.qemu.pytest_runs.selection import mentions
from endian.qemu.pytest_runs.selection.causes import CODEC, Causes, bases, module_of, name_of
from endian.qemu.pytest_runs.selection.causes import namespace_of as _variables
from endian.qemu.pytest_runs.selection.fingerprints import Fingerprints
from endian.qemu.pytest_runs.selection.mentions import Mentions, TopStatement

Namespace = Mapping[str, Any]


class Variable(NamedTuple):
    """One of a module, whose name is the `owner`, or of a class, whose id is."""

    owner: Hashable
    name: str
    namespace: Namespace


class Dependence:
    """The variables, values and definitions known to depend on byte order, each with its cause."""

    def __init__(self) -> None:
        self.causes = Causes()
        self.fingerprints = Fingerprints(self.causes.is_trusted)
        self._variables: dict[tuple[Hashable, str], str] = {}
        # By id: to hold a value would change what tests of garbage collection see.
        self._values: dict[int, str] = {}
        self._lines: dict[str, dict[range, str]] = {}
        self._mentions: dict[int, tuple[CodeType, Mentions]] = {}
        # The modules whose import was seen, or made up for.
        self.known: set[str] = set()

    @property
    def size(self) -> int:
        return len(self._variables) + len(self._values)

    def mentions(self, code: CodeType) -> Mentions:
        if id(code) not in self._mentions:
            self._mentions[id(code)] = code, mentions.in_code(code)
        return self._mentions[id(code)][1]

    def named(self, said: Mentions, home: Namespace, given: Iterable[Any] = ()) -> list[Variable]:
        """Each name is tried in `home`, and in each module or class that is given or so found."""
        found: list[Variable] = []
        places: dict[Hashable, Namespace] = {}
        waiting = [*given, *imported(said.imports, home)]

        def search(owner: Hashable, namespace: Namespace) -> None:
            if owner not in places:
                places[owner] = namespace
                for name in said.names:
                    if name in namespace:
                        found.append(Variable(owner, name, namespace))
                        waiting.append(namespace.get(name))

        self._know(home)
        search(name_of(home), home)
        while waiting:
            each = waiting.pop()
            if issubclass(type(each), ModuleType):
                self._know(_variables(each))
                search(name_of(_variables(each)), _variables(each))
            elif issubclass(type(each), type):
                for base in bases(each):
                    if not self.causes.is_trusted(module_of(base)):
                        search(id(base), type.__dict__["__dict__"].__get__(base))
        return found

    def of_code(self, code: CodeType, home: Namespace, variables: list[Variable]) -> str | None:
        for lines, cause in self._lines.get(code.co_filename, {}).items():
            if code.co_firstlineno in lines:
                return cause
        own = self.causes.of_module(name_of(home))
        return own or self.of_mentions(self.mentions(code), home, variables)

    def of_mentions(self, said: Mentions, home: Namespace, variables: list[Variable]) -> str | None:
        for each in variables:
            if cause := self.of_variable(each):
                return cause
        for module in imported(said.imports, home):
            if cause := self.causes.of_value(module):
                return cause
        harmless = any(each.namespace.get(each.name) is typing.cast for each in variables)
        if "cast" in said.names and ("memoryview" in said.names or not harmless):
            return "a cast of a buffer"
        return CODEC if said.wide_codec else None

    def of_variable(self, variable: Variable) -> str | None:
        owner, name, namespace = variable
        value = namespace.get(name)
        return (
            self._variables.get((owner, name))
            or self._values.get(id(value))
            or self.causes.of_attribute(str(owner), name)
            or self.causes.of_value(value)
        )

    def mark(self, variable: Variable, cause: str, *, value_too: bool) -> None:
        """`value_too` is for one changed in place, which other variables may hold as well."""
        if not self.causes.is_trusted(str(variable.owner)):
            self._variables.setdefault((variable.owner, variable.name), cause)
            if value_too:
                self._values.setdefault(id(variable.namespace.get(variable.name)), cause)

    def statements(self, home: Namespace) -> list[TopStatement]:
        try:
            return list(mentions.statements(Path(home["__file__"]).read_bytes()))
        except (KeyError, TypeError, OSError, SyntaxError, ValueError, RecursionError):
            # Then all of it is one statement.
            names, none = frozenset(home), frozenset[str]()
            said = Mentions(names, none, wide_codec=False)
            return [TopStatement(range(sys.maxsize), said, names, none, none)]

    def follow(self, statement: TopStatement, home: Namespace, cause: str | None) -> str | None:
        """Mark what a statement of a module made. `cause` is that of the code which it ran."""
        said, owner = statement.mentions, name_of(home)
        variables = self.named(said, home)
        for source in map(_variables, imported(statement.stars, home)):
            for name in source.keys() & home.keys():
                own = self.causes.of_module(name_of(source))
                if each := own or self.of_variable(Variable(name_of(source), name, source)):
                    self.mark(Variable(owner, name, home), each, value_too=False)
        if cause := cause or self.of_mentions(said, home, variables):
            self._lines.setdefault(str(home.get("__file__")), {})[statement.lines] = cause
            for name in statement.sets:
                self.mark(Variable(owner, name, home), cause, value_too=False)
            for variable in variables:
                changes = self.fingerprints.can_change(variable.namespace.get(variable.name))
                if changes or variable.name in statement.sets:
                    self.mark(variable, cause, value_too=changes)
        return cause

    def _know(self, home: Namespace) -> None:
        """A module that was imported before the watch began is judged by its text."""
        name = name_of(home)
        if name in self.known:
            return
        self.known.add(name)
        if "__file__" not in home or self.causes.is_trusted(name) or self.causes.of_module(name):
            return
        for statement in self.statements(home):
            named = self.named(statement.mentions, home)
            called = [each for each in named if each.name in statement.calls]
            self.follow(statement, home, self._of_calling(called, set()))

    def _of_calling(self, variables: list[Variable], tried: set[int]) -> str | None:
        for each in variables:
            function = each.namespace.get(each.name)
            if type(function) is FunctionType and id(function) not in tried:
                tried.add(id(function))
                code, home = function.__code__, function.__globals__
                if not self.causes.is_trusted(name_of(home)):
                    named = self.named(self.mentions(code), home)
                    if cause := self.of_code(code, home, named) or self._of_calling(named, tried):
                        return cause
        return None


def imported(names: Iterable[str], home: Namespace) -> Iterator[ModuleType]:
    """The loaded modules that `names` can mean, as absolute or relative imports."""
    for name in names:
        package = str(home.get("__package__") or "")
        while True:
            module = sys.modules.get(f"{package}.{name}".strip("."))
            if module is not None and issubclass(type(module), ModuleType):
                yield module
            if not package:
                break
            package = package.rpartition(".")[0]
