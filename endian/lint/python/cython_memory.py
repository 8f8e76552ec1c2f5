"""Cython's pointer casts and copies, judged by the declarations in their function."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from endian.lint.findings import LintFinding
from endian.lint.python.cython import CAST

_WIDE = r"(?:u?int(?:16|32|64)_t|short|int|long|float|double|size_t|Py_ssize_t)"
_BYTE = r"(?:unsigned char|u?int8_t|char)"
_BYTES = rf"\b({_BYTE}\s*(?:\*|\[[:\w]+\])|bytes|bytearray)\s*{{0}}\b|\b({_BYTE}) {{0}}\["
_NUMBER = rf"\b({_WIDE}) +(?:\w+(?: *= *\w+)?, *)*{{0}}\b(?!\[)"
_OPERAND = re.compile(r"[\s(]*(&?)\s*(\w+)")
_COPY = re.compile(r"\bmem(?:cpy|move)\(\s*(?:<[\w *]+>)?([^,]+),\s*(?:<[\w *]+>)?([^,]+),")
_AWARE = re.compile(r"(?i)endian|byte_?order|swap|[nh]to[nh][sl]|[lb]e\d\dtoh|hto[lb]e")
# Words that are only a fast way to mask bytes.
_MASKS = re.compile(r"\)\[\w+\]\s*[&|^]=")


def function_texts(source: str, tree: ast.Module) -> Iterator[tuple[ast.FunctionDef, str]]:
    """Each function as it is written, without comments."""
    lines = source.split("\n")
    waiting: list[ast.stmt] = list(tree.body)
    for node in waiting:
        waiting += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        if isinstance(node, ast.FunctionDef):
            own = lines[node.lineno - 1 : node.end_lineno]
            yield node, "\n".join(line.partition("#")[0] for line in own)


def memory_findings(path: Path, function: ast.FunctionDef, body: str) -> Iterator[LintFinding]:
    for number, line in enumerate(body.split("\n"), function.lineno):
        if "*" not in line and "mem" not in line:
            continue
        for start, rule, what, likely in (*_casts(line, body), *_copies(line, body)):
            likely = likely and not _AWARE.search(body) and not _MASKS.search(body)
            message = f"{what} in the host's byte order"
            yield LintFinding(path, number, start + 1, rule, message, likely, function.name)


def _casts(line: str, body: str) -> Iterator[tuple[int, str, str, bool]]:
    for cast in CAST.finditer(line):
        operand, kind = line[cast.end() :], re.split("[ .]", cast[1])[-1]
        if cast[2] != "*":
            continue
        if re.fullmatch(_WIDE, kind) and (declared := _as_bytes(operand, body)):
            # Plain char is also the pointer to any memory.
            likely = not declared.startswith("char") or bool(re.search(r"\d", kind))
            yield cast.start(), "EC001", f"bytes are used as {cast[1]!r}", likely
        elif re.fullmatch(_BYTE, kind) and (declared := _as_number(operand, body)):
            yield cast.start(), "EC002", f"{declared!r} is used as bytes", True


def _copies(line: str, body: str) -> Iterator[tuple[int, str, str, bool]]:
    if copy := _COPY.search(line):
        for one, other in ((copy[1], copy[2]), (copy[2], copy[1])):
            if (number := _as_number(one, body)) and _as_bytes(other, body):
                yield copy.start(), "EC005", f"{number!r} is copied to or from bytes", True


def _as_bytes(operand: str, body: str) -> str:
    """The declared type, if `operand` points at bytes."""
    name = _OPERAND.match(operand)
    declared = name and re.search(_BYTES.format(name[2]), body)
    return (declared[1] or declared[2]) if declared else ""


def _as_number(operand: str, body: str) -> str:
    """The declared type, if `operand` is the address of a multi-byte number."""
    name = _OPERAND.match(operand)
    declared = name and name[1] and re.search(_NUMBER.format(name[2]), body)
    return declared[1] if declared else ""
