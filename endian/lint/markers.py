"""Find the lines of Python that `# endian: host-order` covers."""

import ast
import functools
import io
import os
import re
import tokenize
from collections.abc import Iterator

from endian.core.errors import HostError
from endian.lint.python.parsing import parse_python, read_python

MARKER = re.compile(r"(?:#|//|/\*)\s*endian:\s*host-order\b", re.IGNORECASE)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_marked(path: str | os.PathLike[str], line: int) -> bool:
    """Whether the marker covers `line`. It covers nothing in a file that cannot be read."""
    try:
        return line in _lines_of_file(os.fspath(path), os.stat(path).st_mtime_ns)  # noqa: PTH116
    except (HostError, OSError, SyntaxError, ValueError, RecursionError, tokenize.TokenError):
        return False


@functools.lru_cache(maxsize=256)
def _lines_of_file(path: str, _modified: int) -> frozenset[int]:
    return marked_lines(*parse_python(read_python(path)))


def marked_lines(source: str, tree: ast.AST) -> frozenset[int]:
    """Return the lines of each statement that has a marker in it, or alone above it.

    A marker on the heading of a function or class covers the body too.
    """
    if not MARKER.search(source):
        return frozenset()
    marks = set(_marks(source))
    covered = set(marks)
    for node in ast.walk(tree):
        if not isinstance(node, ast.stmt):
            continue
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        end = last = node.end_lineno or first
        if body := getattr(node, "body", None):
            inner = [body[0], *getattr(body[0], "decorator_list", ())]
            last = max(node.lineno, min(each.lineno for each in inner) - 1)
        elif isinstance(node, ast.Match):
            last = node.subject.end_lineno or first
        if not marks.isdisjoint(range(first, last + 1)):
            covered.update(range(first, (end if isinstance(node, _DEFINITIONS) else last) + 1))
    return frozenset(covered)


def _marks(source: str) -> Iterator[int]:
    """Yield the line of each marker, or the next line of code if the marker stands alone."""
    waiting = False
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            if MARKER.search(token.string):
                if token.line[: token.start[1]].strip():
                    yield token.start[0]
                else:
                    waiting = True
        elif waiting and token.string.strip():
            waiting = False
            yield token.start[0]
