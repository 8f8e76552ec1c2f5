"""What a function, or a statement at the top of a module, names."""

import ast
import opcode
import re
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from endian.qemu.pytest_runs.selection.causes import names_wide_codec

_IMPORTERS = {"__import__", "import_module", "importorskip"}
_CODEC_VARIABLE = re.compile(r"(?i)coding|charset|codec|\b_?enc\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Mentions(NamedTuple):
    # Of variables and attributes alike.
    names: frozenset[str]
    # Those that may be of modules which it imports.
    imports: frozenset[str]
    wide_codec: bool
    # It encodes or decodes by a name that it was given.
    any_codec: bool = False


class TopStatement(NamedTuple):
    lines: range
    mentions: Mentions
    # The variables and attributes that it sets, on any branch.
    sets: frozenset[str]
    calls: frozenset[str]
    # The modules from which it imports `*`.
    stars: frozenset[str]


def in_code(code: CodeType) -> Mentions:
    constants = code.co_consts
    if constants and isinstance(constants[0], str) and constants[0].count(" ") > 3:
        constants = constants[1:]  # A docstring.
    texts, names = list(_texts(constants)), set(code.co_names)
    strings = {text for text in texts if isinstance(text, str)}
    imports = names if opcode.opmap["IMPORT_NAME"] in code.co_code[::2] else set()
    return Mentions(
        frozenset(names | strings if "getattr" in names else names),
        frozenset(imports | strings if names & _IMPORTERS else imports),
        any(map(names_wide_codec, [*texts, *names])),
        bool(names & {"encode", "decode"})
        and any(map(_CODEC_VARIABLE.search, [*code.co_varnames, *names])),
    )


def statements(source: bytes) -> Iterator[TopStatement]:
    for node in ast.parse(source).body:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        lines = range(first, (node.end_lineno or first) + 1)
        # One import may bring both harmless names and others.
        if isinstance(node, ast.Import):
            yield from (_statement(lines, ast.Import([each])) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                yield _statement(lines, ast.ImportFrom(node.module, [each], node.level))
        else:
            yield _statement(lines, node)


def _statement(lines: range, top: ast.AST) -> TopStatement:
    names, imports, sets, calls, stars = (set[str]() for _ in range(5))
    texts: list[str | bytes] = []
    for node in _run_at_once(top):
        match node:
            case ast.Name(name, ctx) | ast.Attribute(_, name, ctx):
                names.add(name)
                sets.update([name] if isinstance(ctx, ast.Store) else ())
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                sets.add(name)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                calls.add(name)
            case ast.Constant(str(text) | bytes(text)):
                texts.append(text)
            case ast.Import(aliases):
                imports.update(each.name for each in aliases)
                sets.update(each.asname or each.name.partition(".")[0] for each in aliases)
            case ast.ImportFrom(module, aliases):
                imports.add(module or "")
                names.update(each.name for each in aliases)
                sets.update(each.asname or each.name for each in aliases)
                stars.update([module or ""] if aliases[0].name == "*" else ())
    strings = {text for text in texts if isinstance(text, str)}
    mentions = Mentions(
        frozenset(names | strings if "getattr" in names else names),
        frozenset(imports | strings if names & _IMPORTERS else imports),
        any(map(names_wide_codec, [*texts, *names])),
    )
    return TopStatement(lines, mentions, frozenset(sets), frozenset(calls), frozenset(stars))


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, without the bodies of functions, annotations and docstrings."""
    yield node
    inside: Iterable[ast.AST | None] = ast.iter_child_nodes(node)
    if isinstance(node, _FUNCTIONS):
        defaults = [*node.args.defaults, *node.args.kw_defaults]
        inside = [*getattr(node, "decorator_list", ()), *defaults]
    elif isinstance(node, ast.AnnAssign):
        inside = [node.target, node.value]
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    for each in filter(None, inside):
        yield from _run_at_once(each)


def _texts(constants: Iterable[object]) -> Iterator[str | bytes]:
    for each in constants:
        if isinstance(each, str | bytes):
            yield each
        elif isinstance(each, tuple | frozenset):
            yield from _texts(each)
