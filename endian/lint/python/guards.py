"""Find the tests of the host's byte order in a module, and the values that they protect.

A condition counts only if its value can be traced to the host. What it is called proves nothing.
"""

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from endian.core.errors import HostError
from endian.lint.python.index import ModuleIndex, Scope, last_name, receiver
from endian.lint.python.parsing import parse_python, read_python

_HOST_TESTS = {"sys.byteorder", "numpy.little_endian", "platform.machine"}
_CONVERTERS = {"newbyteorder", "ntohl", "ntohs", "htonl", "htons"}
_FIXED_ORDER = re.compile(r"(?i)big|little|msb|lsb|(^|_)[lb]e$")
_NO_LINE = 1 << 31


class Guards:
    def __init__(self, index: ModuleIndex, path: Path) -> None:
        self._index, self._path = index, path
        self._tests_host = cache(self._contains_host_test)
        self._conversions = cache(self._conversions_in)
        self._mentioned = cache(self._variables_of_statement)
        self._imported = cache(self._read_module)

    def is_guarded(self, node: ast.AST) -> bool:
        """Whether `node` is in either branch of a test of the host, or under such a decorator."""
        for above in self._index.ancestors(node):
            match above:
                case ast.If(test) | ast.IfExp(test) | ast.Match(test):
                    tests = [test]
                case ast.BoolOp(_, values):
                    tests = values[:1]
                case _:
                    tests = getattr(above, "decorator_list", [])
            if any(map(self._tests_host, tests)):
                return True
        return False

    def is_converted(self, node: ast.expr) -> bool:
        """Whether a variable in this statement is converted, or one host never gets here."""
        variables, last_line = self._conversions(self._index.scope[node])
        if node.lineno > last_line or self._conversions(self._index.top)[1] < _NO_LINE:
            return True
        statement = self._index.statement(node)
        return bool(variables) and not variables.isdisjoint(self._mentioned(statement))

    def _variables_of_statement(self, statement: ast.stmt) -> set[str]:
        return self._variables(
            [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
        )

    @cached_property
    def module_tests_host(self) -> bool:
        """Whether the module reads the host's order, other than to pass it to a call."""
        index = self._index
        return any(
            index.dotted(each) in _HOST_TESTS
            and not isinstance(index.parent[each], ast.keyword)
            and not last_name(index.parent[each]).endswith("_bytes")
            for name in ("byteorder", "little_endian")
            for each in index.attributes.get(name, ())
        )

    def _conversions_in(self, scope: Scope) -> tuple[set[str], int]:
        """Return the variables that a function converts, and the line of an early exit by host."""
        converting: list[ast.AST] = []
        last_line = _NO_LINE
        for node in scope.branches:
            if self._tests_host(node.test):
                converting.append(self._index.statement(node))
                body = node.body if isinstance(node, ast.If) else []
                leaves = isinstance(node, ast.Assert) or any(
                    isinstance(each, ast.Return | ast.Raise) for each in body
                )
                if leaves and self._index.parent[node] is scope.node:
                    last_line = min(last_line, node.end_lineno or node.lineno)
        for call in scope.calls:
            is_swap = last_name(call) == "byteswap" and self._may_depend_on_host(call)
            if is_swap or last_name(call) in _CONVERTERS:
                statement = self._index.statement(call)
                converting += [*getattr(statement, "targets", ()), call]
        return self._variables(converting), last_line

    def _may_depend_on_host(self, swap: ast.Call) -> bool:
        """Whether a swap depends on a flag that lint cannot trace, or on a magic number in it.

        `if header.big_endian` and `if order == ">"` ask about the data alone.
        """
        for above in self._index.ancestors(swap):
            if not isinstance(above, ast.If | ast.IfExp):
                continue
            parts = list(ast.walk(above.test))
            indexed = {last_name(each.value) for each in parts if isinstance(each, ast.Subscript)}
            is_about_data = any(
                _FIXED_ORDER.search(last_name(each))
                or (isinstance(each, ast.Compare) and isinstance(each.comparators[0], ast.Constant))
                for each in parts
            )
            return last_name(receiver(swap) or swap) in indexed or not is_about_data
        return False

    def _variables(self, nodes: Sequence[ast.AST]) -> set[str]:
        """Name the local variables and the attributes of `self` that some code mentions."""
        found = set()
        for node in (each for top in nodes for each in ast.walk(top)):
            match node:
                case ast.Attribute(ast.Name("self"), name):
                    found.add(f"self.{name}")
                case ast.Name(name) if name != "self" and self._index.owner(node):
                    found.add(name)
        return found

    def _contains_host_test(self, test: ast.AST, depth: int = 3) -> bool:
        return any(self._is_host_test(each, depth) for each in ast.walk(test))

    def _is_host_test(self, node: ast.AST, depth: int) -> bool:
        index = self._index
        if isinstance(node, ast.Call) and last_name(node) in ("pack", "unpack"):
            # A probe, such as `struct.pack("H", 1)`.
            is_constant = all(isinstance(each, ast.Constant) for each in node.args)
            compared = [e for e in index.ancestors(node) if isinstance(e, ast.Compare)]
            operands = (each for top in compared for each in ast.walk(top))
            has_variable = any(isinstance(e, ast.Name) and index.owner(e) for e in operands)
            return is_constant and bool(compared) and not has_variable
        match node:
            case ast.Compare(ast.Attribute(_, "byteorder"), _, [ast.Constant("=")]):
                return True
        if index.dotted(node) in _HOST_TESTS or last_name(node) == "isnative":
            return True
        if not depth or not isinstance(node, ast.Name | ast.Attribute | ast.Call):
            return False
        values = index.values(node)[:3]
        if not values and index.is_imported(node):
            return self._imports_host_test(index.dotted(node), depth)
        return any(
            self._tests_host(each, depth - 1)
            for each in values
            if not isinstance(each, ast.Dict | ast.List) and not last_name(each).endswith("_bytes")
        )

    def _imports_host_test(self, dotted: str, depth: int) -> bool:
        module, _, name = dotted.rpartition(".")
        if not (other := self._imported(module)):
            return False
        values = list(other._index.top.assigned.get(name, ()))
        values += [
            each for scope in other._index.functions.get(name, ()) for each in scope.returned
        ]
        return any(other._tests_host(each, depth - 1) for each in values)

    def _read_module(self, module: str) -> "Guards | None":
        """Find an imported module of the same project, if it may hold a test of the host."""
        for folder in self._path.resolve().parents[:6]:
            stem = folder.joinpath(*module.split("."))
            for path in filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py")):
                with suppress(OSError, SyntaxError, ValueError, HostError):
                    if re.search("byteorder|little_endian|pack", source := read_python(path)):
                        return Guards(ModuleIndex(parse_python(source)[1]), path)
                return None
        return None
