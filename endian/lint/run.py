"""Linting files and folders."""

import ast
import gc
import re
import sys
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from endian.core.errors import HostError, needs_extra
from endian.lint.findings import LintReport
from endian.lint.markers import marked_lines, read_python
from endian.lint.python.cython import as_python
from endian.lint.python.cython_memory import function_texts, memory_findings
from endian.lint.python.module import WORTH_A_LOOK, lint_module
from endian.lint.sources import language_of, source_files


@contextmanager
def _uncollected() -> Iterator[None]:
    """Syntax trees hold no cycles, and looking for some in them takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_uncollected()
def lint_paths(
    paths: Iterable[str | Path], is_excluded: Callable[[Path], bool] = lambda _: False
) -> LintReport:
    """Every finding under `paths`, likely or not, that no marker covers, in order of place."""
    report = LintReport()
    compiled = []
    for path in filterfalse(is_excluded, source_files(map(Path, paths), report.unread)):
        language = language_of(path)
        if language is None:
            report.unread[path] = "its name is not that of a Python, Cython, C or C++ file"
        elif language in ("python", "cython"):
            with _reading(path, report):
                _lint_python(path, report)
        else:
            compiled.append(path)
    report.unread = {path: why for path, why in report.unread.items() if not is_excluded(path)}
    if compiled:
        _lint_compiled(compiled, report)
    # One finding a rule and line: the likely one, or else the first.
    ranked = sorted(report.findings, key=lambda each: (each.likely, -each.column))
    report.findings = sorted({(f.path, f.line, f.rule): f for f in ranked}.values())
    return report


def _lint_python(path: Path, report: LintReport) -> None:
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    source = written = read_python(path)
    is_cython = language_of(path) == "cython"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source = as_python(source, not WORTH_A_LOOK.search(source)) if is_cython else source
        tree = ast.parse(source)
    found = list(lint_module(path, source, tree))
    for function, body in function_texts(written, tree) if is_cython else ():
        found += memory_findings(path, function, body)
        report.calls.setdefault(function.name, set()).update(re.findall(r"\b(\w+)\(", body))
    marked = marked_lines(source, tree) if found else frozenset()
    report.findings += [each for each in found if each.line not in marked]
    report.files += 1
    report.lines += written.count("\n")


def _lint_compiled(paths: list[Path], report: LintReport) -> None:
    try:
        with needs_extra("linter"):
            from endian.lint.c.project import CProject
    except HostError as error:
        report.unread |= dict.fromkeys(paths, str(error))
        report.lacks_parsers = True
        return
    project = CProject(report)
    for path in paths:
        with _reading(path, report):
            project.learn(path)
    for path in paths:
        if path not in report.unread:
            with _reading(path, report):
                project.lint(path)
    project.finish()


@contextmanager
def _reading(path: Path, report: LintReport) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        report.unread[path] = error.strerror or str(error)
    except SyntaxError as error:
        report.unread[path] = error.msg
        if error.lineno:  # It may be valid in a newer Python.
            parser = "Python {}.{}".format(*sys.version_info)
            report.unread[path] = f"line {error.lineno}: {error.msg}, as {parser} reads it"
    except (ValueError, tokenize.TokenError) as error:
        report.unread[path] = str(error)
    except (RecursionError, MemoryError):
        report.unread[path] = "it nests deeper than Python can follow"
