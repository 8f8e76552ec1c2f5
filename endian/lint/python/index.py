"""Index a module in one pass: parents, scopes, and the assignments and uses of each name."""

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

_WITH_CONTENT = {
    kind
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and (kind._fields or kind._attributes)
}
_NEAREST = 16  # The assignments and uses of a name to follow, so that time stays linear.


@dataclass(eq=False)
class Scope:
    node: ast.AST
    outer: "Scope | None" = None
    assigned: dict[str, list[ast.expr]] = field(default_factory=lambda: defaultdict(list))
    used: dict[str, list[ast.expr]] = field(default_factory=lambda: defaultdict(list))
    parameters: dict[str, ast.arg] = field(default_factory=dict)
    returned: list[ast.expr] = field(default_factory=list)
    branches: list[ast.If | ast.IfExp | ast.Assert] = field(default_factory=list)
    calls: list[ast.Call] = field(default_factory=list)

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")


class ModuleIndex:
    def __init__(self, tree: ast.Module) -> None:
        self.top = Scope(tree)
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scope: dict[ast.AST, Scope] = {}
        self.calls: list[ast.Call] = []
        self.attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self.methods: dict[str, set[str]] = defaultdict(set)
        """The attributes that are taken from any variable or attribute of that name."""
        self.fields: dict[str, list[ast.expr]] = defaultdict(list)
        """What is assigned to an attribute of that name, on any object or class."""
        self.functions: dict[str, list[Scope]] = defaultdict(list)
        self.classes: dict[str, ast.ClassDef] = {}
        self.imports: dict[str, str] = {}
        self.starred: list[str] = []
        stack: list[tuple[ast.AST, Scope]] = [(tree, self.top)]
        while stack:
            node, scope = stack.pop()
            self.scope[node] = scope
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Load:
                    scope.used[node.id].append(node)
            elif type(node) is not ast.Constant:
                scope = self._record(node, scope)
                # Twice as fast as ast.iter_child_nodes, and most of lint's time is spent here.
                for value in vars(node).values():
                    for child in value if type(value) is list else (value,):
                        if type(child) in _WITH_CONTENT:
                            self.parent[child] = node
                            stack.append((child, scope))
        for scope in (self.top, *(each for same in self.functions.values() for each in same)):
            for nodes in (*scope.assigned.values(), *scope.used.values()):
                nodes.sort(key=_end)
        self._users = cache(self._find_users)

    def _record(self, node: ast.AST, scope: Scope) -> Scope:
        match node:
            case ast.Attribute():
                self.attributes[node.attr].append(node)
                self.methods[last_name(node.value)].add(node.attr)
            case ast.Call():
                self.calls.append(node)
                scope.calls.append(node)
            case ast.Assign():
                for target in node.targets:
                    self._record_assignment(target, node.value, node, scope)
            case ast.AnnAssign() | ast.NamedExpr() if node.value:
                self._record_assignment(node.target, node.value, node, scope)
            case ast.withitem() if node.optional_vars:
                self._record_assignment(node.optional_vars, node.context_expr, node, scope)
            case ast.For() | ast.comprehension():
                element = ast.copy_location(ast.Subscript(node.iter, ast.Constant(...)), node.iter)
                self.scope[element] = scope
                self._record_assignment(node.target, element, node, scope)
            case ast.Return() if node.value:
                scope.returned.append(node.value)
            case ast.If() | ast.IfExp() | ast.Assert():
                scope.branches.append(node)
            case ast.arg():
                scope.parameters[node.arg] = node
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope = Scope(node, scope)
                self.functions[node.name].append(scope)
            case ast.ClassDef():
                self.classes[node.name] = node
            case ast.Import():
                for alias in node.names:
                    root = alias.name.partition(".")[0]
                    self.imports[alias.asname or root] = alias.name if alias.asname else root
            case ast.ImportFrom():
                module = f"{node.module or ''}."
                for alias in node.names:
                    if alias.name == "*":
                        self.starred.append(node.module or "")
                    self.imports[alias.asname or alias.name] = module + alias.name
        return scope

    def _record_assignment(
        self, target: ast.expr, value: ast.expr, node: ast.AST, scope: Scope
    ) -> None:
        match target, value:
            case ast.Name(), _:
                scope.assigned[target.id].append(value)
                if isinstance(self.parent.get(node), ast.ClassDef):
                    self.fields[target.id].append(value)
            case ast.Attribute(), _:
                self.fields[target.attr].append(value)
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for each, member in zip(targets, values, strict=True):
                    self._record_assignment(each, member, node, scope)
            case ast.Tuple(targets), ast.Subscript() | ast.Call():
                for at, each in enumerate(targets):
                    member = ast.copy_location(ast.Subscript(value, ast.Constant(at)), value)
                    self.scope[member] = scope
                    self._record_assignment(each, member, node, scope)

    def dotted(self, node: ast.AST) -> str:
        """Return a name as it was imported, such as `numpy.int16` for `np.int16`."""
        match node:
            case ast.Name(name):
                return self.imports.get(name, name)
            case ast.Attribute():
                return f"{self.dotted(node.value)}.{node.attr}"
        return ""

    def is_from(self, node: ast.AST, module: str) -> bool:
        name = self.dotted(node)
        return name.startswith(f"{module}.") or ("." not in name and module in self.starred)

    def owner(self, name: ast.Name) -> Scope | None:
        scope: Scope | None = self.scope[name]
        while scope and name.id not in scope.assigned and name.id not in scope.parameters:
            scope = scope.outer
        return scope

    def values(self, node: ast.AST) -> list[ast.expr]:
        """Return what a name, an attribute or a call to a function of this module may stand for."""
        match node:
            case ast.Name() if scope := self.owner(node):
                given = scope.assigned.get(node.id, [])
                if scope is not self.scope[node]:
                    return given
                at = bisect_right(given, (node.lineno, node.col_offset), key=_end)
                return self._still_live(given[max(at - _NEAREST, 0) : at], node)
            case ast.Attribute() if not self.is_imported(node):
                return self.fields.get(node.attr, [])[:_NEAREST]
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name)):
                scopes = self.functions.get(name, [])[:_NEAREST]
                return [each for scope in scopes for each in scope.returned[:_NEAREST]]
        return []

    def passed_as(self, scope: Scope, parameter: str) -> list[ast.expr]:
        """Return the arguments that this module passes for a parameter of one of its functions."""
        if not isinstance(scope.node, ast.FunctionDef) or len(self.functions[scope.name]) > 1:
            return []
        signature = scope.node.args
        names = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        names = [each for each in names if each not in ("self", "cls")]
        position = names.index(parameter) if parameter in names else None
        calls = self.callers(scope)
        return [given for call in calls if (given := argument(call, position, parameter))]

    def callers(self, scope: Scope) -> list[ast.Call]:
        """Return this module's calls to one of its own functions or methods."""
        calls = self._calls_by_name.get(scope.name, [])[:_NEAREST]
        return [call for call in calls if self.called(call) is scope]

    def called(self, call: ast.Call) -> Scope | None:
        match call.func:
            case ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name):
                return next(iter(self.functions.get(name, ())), None)
        return None

    @cached_property
    def _calls_by_name(self) -> dict[str, list[ast.Call]]:
        found = defaultdict(list)
        for call in self.calls:
            found[last_name(call)].append(call)
        return found

    def _still_live(self, values: list[ast.expr], use: ast.expr) -> list[ast.expr]:
        """Drop the assignments that a later one, in a block that holds the use, overwrites."""
        for at in reversed(range(len(values))):
            statement = self.parent.get(values[at])
            if not isinstance(statement, ast.stmt):
                continue
            for name in ("body", "orelse"):
                block = getattr(self.parent[statement], name, None)
                if block and block[0].lineno <= statement.lineno and _end(use) <= _end(block[-1]):
                    return values[at:]
        return values

    def is_imported(self, node: ast.AST) -> bool:
        """Whether `node` is an imported name, or an attribute of one."""
        name = node.value if isinstance(node, ast.Attribute) else node
        return isinstance(name, ast.Name) and name.id in self.imports

    def later_uses(self, target: ast.AST) -> list[ast.expr]:
        """Return the next and the last reads of a name, or some reads of an attribute."""
        match target:
            case ast.Name():
                uses = self.scope[target].used.get(target.id, [])
                at = bisect_right(uses, _end(target), key=_end)
                if len(uses) - at > _NEAREST:
                    return uses[at : at + _NEAREST // 2] + uses[-_NEAREST // 2 :]
                return uses[at:]
            case ast.Attribute():
                mentions = self.attributes[target.attr][: 4 * _NEAREST]
                return [e for e in mentions if isinstance(e.ctx, ast.Load) and e != target]
        return []

    def users(self, name: ast.Name) -> set[str]:
        """Name the functions that a variable is passed to, and the attributes taken from it."""
        return self._users(self.scope[name], name.id)

    def _find_users(self, scope: Scope, name: str) -> set[str]:
        return {last_name(self.parent[use]) for use in scope.used.get(name, ())}

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            node = self.parent[node]
            yield node


def _end(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def last_name(node: ast.AST) -> str:
    """Return `read` for `read`, `self.file.read` and `self.file.read(4)`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return ""


def argument(call: ast.Call, position: int | None, *names: str) -> ast.expr | None:
    """Return the argument that has one of `names`, or else the one at `position`."""
    for keyword in call.keywords:
        if keyword.arg in names:
            return keyword.value
    return call.args[position] if position is not None and position < len(call.args) else None


def receiver(call: ast.AST) -> ast.expr | None:
    match call:
        case ast.Call(ast.Attribute(value)):
            return value
    return None
