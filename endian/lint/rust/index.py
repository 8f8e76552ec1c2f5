"""Index one Rust file: the code that s390x compiles, its variables, and what markers cover."""

import re
from collections import ChainMap, defaultdict
from dataclasses import dataclass, field, replace

import tree_sitter_rust
from tree_sitter import Language, Node, Parser, Range

from endian.lint.markers import MARKER
from endian.lint.nodes import arguments, children, field_of, text

MAY_HAVE_FINDINGS = re.compile(
    rb"_ne_bytes|_ne\(|NativeEndian|transmute|cast|align_to|bytes_of|pod_read|\bas\s+\*"
    rb"|(from|to)_[lb]e\b"
)
_RUST = Language(tree_sitter_rust.language())
_TARGET = {"target_arch": "s390x", "target_os": "linux", "target_pointer_width": "64"}
_HOLDS_STATEMENTS = ("source_file", "declaration_list", "block", "match_block")
_BINDINGS = {"let_declaration", "let_condition", "parameter", "const_item", "static_item"}


@dataclass(eq=False)
class RustVariable:
    declared_type: Node | None
    values: list[Node] = field(default_factory=list)
    uses: list[Node] = field(default_factory=list)


@dataclass(frozen=True)
class Surroundings:
    function: Node | None = None
    tests_host: bool = False
    in_tests: bool = False
    in_hasher: bool = False
    """In an implementation of Hash or Hasher, whose results never leave the process."""


class RustIndex:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.parent: dict[Node, Node] = {}
        self.candidates: dict[Node, Surroundings] = {}
        """The calls and casts, except those that a marker or a test of the host covers."""
        self.variables: dict[Node, RustVariable] = {}
        """The variable that each identifier declares or uses."""
        self.types: dict[str, list[Node]] = defaultdict(list)
        """The types of the aliases, structures, fields and function results of that name."""
        self._lines = source.decode(errors="replace").split("\n")
        self._has_marker = any(map(MARKER.search, self._lines))
        self._scope: ChainMap[str, RustVariable] = ChainMap()
        root = Parser(_RUST).parse(source).root_node
        if root.has_error and not re.search(rb"\b(fn|use|mod|const|static|impl|struct)\b", source):
            raise SyntaxError("nothing in it parses as Rust")
        self._visit(root, Surroundings(), True)

    def _visit(self, node: Node, around: Surroundings, report: bool) -> None:
        kind = node.type
        if kind == "identifier" and (variable := self._scope.get(text(node))):
            self.variables[node] = variable
            variable.uses.append(node)
        elif kind == "token_tree":
            self._visit_macro(node, around, report)
            return
        elif kind in ("call_expression", "type_cast_expression") and report:
            self.candidates[node] = around
        elif kind == "function_item":
            around = replace(around, function=node, tests_host=_tests_host(node))
        elif kind == "impl_item" and re.search(r"\bHash(er)?$", text(field_of(node, "trait"))):
            around = replace(around, in_hasher=True)
        elif kind == "if_expression" and _tests_host(field_of(node, "condition")):
            report = False
        if kind in ("type_item", "field_declaration", "function_item", "struct_item"):
            declared = field_of(node, "type") or field_of(node, "return_type")
            if kind == "struct_item":
                declared = field_of(node, "body")
            if declared:
                self.types[text(field_of(node, "name"))].append(declared)

        outer = self._scope
        if kind in ("block", "function_item", "closure_expression", "for_expression"):
            self._scope = outer.new_child()
        self._visit_children(node, around, report)
        self._scope = outer
        if kind in _BINDINGS:
            self._bind(node)
        elif kind in ("assignment_expression", "compound_assignment_expr"):
            left, right = children(node)[0], children(node)[-1]
            if left in self.variables:
                self.variables[left].values.append(right)

    def _visit_children(self, node: Node, around: Surroundings, report: bool) -> None:
        """Visit each child under its attributes, which the grammar makes its siblings."""
        pattern = field_of(node, "pattern")
        attributes: list[Node] = []
        for child in children(node):
            self.parent[child] = node
            if child.type == "inner_attribute_item":
                report = report and not _is_for_other_hosts(child)
            elif child.type == "attribute_item":
                attributes.append(child)
            elif child != pattern:
                if node.type == "for_expression" and child.type == "block":
                    self._bind(node)
                left_out = any(map(_is_for_other_hosts, attributes)) or self._is_marked(child)
                is_test = any(re.search(r"(cfg\(|\[|::)test\b", text(a)) for a in attributes)
                inside = replace(around, in_tests=True) if is_test else around
                self._visit(child, inside, report and not left_out)
                attributes = []

    def _visit_macro(self, tokens: Node, around: Surroundings, report: bool) -> None:
        """Parse a macro's body or arguments as code, since the grammar leaves them as tokens."""
        if re.search(r"\bif\s*#\[cfg\([^]]*target_endian", text(tokens)):
            return  # cfg_if! and the like
        if tokens.named_child_count and not self._is_whole_tree(tokens):
            span = Range(tokens.start_point, tokens.end_point, tokens.start_byte, tokens.end_byte)
            root = Parser(_RUST, included_ranges=[span]).parse(self.source).root_node
            self.parent[root] = tokens
            self._visit(root, around, report)

    def _is_whole_tree(self, node: Node) -> bool:
        """Whether parsing these tokens again would only give the same tokens."""
        while node.parent:
            if node.parent.byte_range != node.byte_range:
                return False
            node = node.parent
        return True

    def _bind(self, node: Node) -> None:
        name = field_of(node, "pattern") or field_of(node, "name")
        if name and name.type == "mut_pattern":
            name = children(name)[-1]
        if name and name.type == "identifier":
            value = field_of(node, "value")
            variable = RustVariable(field_of(node, "type"), [value] if value else [])
            self.variables[node] = self._scope[text(name)] = variable

    def _is_marked(self, node: Node) -> bool:
        """Whether a marker is in a statement or an item's heading, or alone above either."""
        if not self._has_marker or self.parent[node].type not in _HOLDS_STATEMENTS:
            return False
        inner = children(node)[0] if node.type == "expression_statement" else node
        body = field_of(inner, "body") or field_of(inner, "consequence")
        first, last = node.start_point.row, (body.start_point if body else node.end_point).row
        while first and self._lines[first - 1].lstrip().startswith(("//", "/*", "#[")):
            first -= 1
        return any(map(MARKER.search, self._lines[first : last + 1]))


def _tests_host(node: Node | None) -> bool:
    return bool(re.search(r'\btarget_endian\s*=\s*"', text(node)))


def _is_for_other_hosts(attribute: Node) -> bool:
    """Whether a `#[cfg]` tests the byte order, or is false for Linux on s390x."""
    inner = next(iter(children(attribute)), attribute)
    if text(inner).startswith("target_feature"):
        return True
    if not re.match(r"cfg\s*\(", text(inner)):
        return False
    return "target_endian" in text(inner) or _conditions(field_of(inner, "arguments")) == [False]


def _conditions(tokens: Node | None) -> list[bool | None]:
    """Evaluate a list of cfg predicates for s390x. None stands for a value that is not known."""
    values: list[bool | None] = []
    items = children(tokens)
    for item, following in zip(items, [*items[1:], None], strict=False):
        name = text(item)
        if name in ("not", "all", "any"):
            inner = _conditions(following)
            if name == "all" and False in inner:
                values.append(False)
            elif name != "all" and True in inner:
                values.append(name == "any")
            elif None in inner:
                values.append(None)
            else:
                values.append(name != "any")
        elif name in _TARGET:
            values.append(text(following).strip('"') == _TARGET[name])
        elif item.type == "identifier":
            values.append({"unix": True, "windows": False, "target_feature": False}.get(name))
    return values


def callee(call: Node) -> str:
    """Return `read` for `read(..)`, `file.read(..)`, `ptr::read(..)` and `read::<u8>(..)`."""
    function = field_of(call, "function") if call.type == "call_expression" else None
    if function and function.type == "generic_function":
        function = field_of(function, "function")
    return text(field_of(function, "field") or field_of(function, "name") or function)


def receiver(call: Node) -> Node | None:
    function = field_of(call, "function")
    return field_of(field_of(function, "function") or function, "value")


def operand(node: Node) -> Node | None:
    """Return the value of a cast, the receiver of a method, or else the first argument."""
    return field_of(node, "value") or receiver(node) or next(iter(arguments(node)), None)


def type_arguments(call: Node) -> list[Node]:
    return children(field_of(field_of(call, "function"), "type_arguments"))
