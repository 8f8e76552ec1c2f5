"""Lint files and folders, with the rules for each file's language."""

import gc
import os
import re
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from endian.core.errors import HostError, needs_extra
from endian.lint.findings import LintReport
from endian.lint.markers import marked_lines
from endian.lint.python.cython import as_python
from endian.lint.python.cython_memory import byte_pointers, function_texts, memory_findings
from endian.lint.python.module import MAY_HAVE_FINDINGS, lint_module
from endian.lint.python.parsing import parse_python, read_python
from endian.lint.sources import language_of, read_compiled, source_files


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would spend a third of the time on syntax trees."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def lint_paths(
    paths: Iterable[str | Path], is_excluded: Callable[[Path], bool] = lambda _: False
) -> LintReport:
    """Lint files and folders. The findings, likely or not, are sorted by place."""
    report = LintReport()
    named = list(map(Path, paths))
    c_files = []
    for path in filterfalse(is_excluded, source_files(named, report.unread)):
        language = language_of(path)
        if language is None and path in named:
            report.unread[path] = "its name is not that of a Python, Cython, C, C++ or Rust file"
        elif language is None:
            report.other_languages[path.suffix.lower()] += 1
        elif os.path.exists(path) and not path.is_file():  # noqa: PTH110 (It never raises.)
            report.unread[path] = "it is not a regular file"
        elif language in ("c", "c++", "header"):
            c_files.append(path)
        else:
            lint_file = _lint_rust if language == "rust" else _lint_python
            with _reading(path, report):
                lint_file(path, report)
    report.unread = {path: why for path, why in report.unread.items() if not is_excluded(path)}
    if c_files:
        _lint_c(c_files, report)
    # Keep one finding for each rule and line: the likely one, or else the first.
    ranked = sorted(report.findings, key=lambda each: (each.likely, -each.column))
    report.findings = sorted({(f.path, f.line, f.rule): f for f in ranked}.values())
    return report


def _lint_python(path: Path, report: LintReport) -> None:
    written = read_python(path)
    is_cython = language_of(path) == "cython"
    with warnings.catch_warnings(action="ignore"):
        source = as_python(written, not MAY_HAVE_FINDINGS.search(written)) if is_cython else written
    source, tree = parse_python(source)
    found = list(lint_module(path, source, tree))
    if is_cython:
        pointers = byte_pointers(written)
        for function, body in function_texts(written, tree):
            found += memory_findings(path, function, body, pointers)
            report.calls.setdefault(function.name, set()).update(re.findall(r"\b(\w+)\(", body))
    marked = marked_lines(source, tree) if found else frozenset()
    report.findings += [each for each in found if each.line not in marked]
    report.files += 1
    report.lines += written.count("\n")


def _lint_rust(path: Path, report: LintReport) -> None:
    with needs_extra("linter"):
        from endian.lint.rust.checks import lint_rust
    source = read_compiled(path)
    report.findings += lint_rust(path, source)
    _, *pieces = re.split(r"\bfn\s+(\w+)", source.decode(errors="replace"))
    is_binding = re.search(rb"#\[py(function|methods)", source)
    for name, body in zip(pieces[::2], pieces[1::2], strict=True):
        report.calls.setdefault(name, set()).update(re.findall(r"\b(\w+)\(", body))
        if is_binding:
            report.exported.setdefault(name, set()).add(name)
    report.files += 1
    report.lines += source.count(b"\n")


def _lint_c(paths: list[Path], report: LintReport) -> None:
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
    """Record why a file could not be read, and go on with the others."""
    try:
        yield
    except HostError as error:
        report.unread[path] = str(error)
        report.lacks_parsers = True
    except OSError as error:
        report.unread[path] = error.strerror or str(error)
    except SyntaxError as error:
        report.unread[path] = f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except (ValueError, tokenize.TokenError) as error:
        report.unread[path] = str(error)
    except (RecursionError, MemoryError):
        report.unread[path] = "it nests deeper than Python can follow"
