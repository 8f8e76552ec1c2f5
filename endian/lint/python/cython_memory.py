"""Check Cython's pointer casts and copies, by the declarations in their function."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from endian.lint.findings import LintFinding
from endian.lint.python.cython import CAST

_WIDE = r"(?:u?int(?:16|32|64)_t|short|int|long|float|double|size_t|Py_ssize_t)"
_BYTE = r"(?:unsigned char|u?int8_t|char)"
_BYTES = re.compile(
    rf"\b((?:const )?{_BYTE} *(?:\*|\[[:\w]+\])|bytes |bytearray ) *(\w+)|\b({_BYTE}) (\w+)\["
)
_NUMBERS = re.compile(rf"\b({_WIDE}) +(?=((?:\w+(?: *= *\w+)?, *)*\w+)\b(?!\[))")
_OPERAND = re.compile(r"[\s(]*(&?)\s*((?:self\.)?\w+)(\s*[+\[])?")
_COPY = re.compile(r"\bmem(?:cpy|move)\(\s*(?:<[\w *]+>)?([^,]+),\s*(?:<[\w *]+>)?([^,]+),")
_HOST_TEST = re.compile(r"sys\.byteorder|\b[A-Z_]+(_ENDIAN|BYTE_ORDER)_*\b|\bWORDS_BIGENDIAN\b")
_CONVERTS = re.compile(r"\b(?:[nh]to[nh][sl]|[lb]e\d\ds?toh|hto[lb]e\d\d)\(\s*(\w*)")
_MASKS = re.compile(r"\)\[\w+\]\s*[&|^]=")  # Words are only a fast way to mask bytes here.
_ARRAY_MEMORY = re.compile(r"(\w+) *= *(?:<[\w *]+>)? *(?:\w+\.data\b|[\w.]*PyArray_|\w*alloc\()")


def function_texts(source: str, tree: ast.Module) -> Iterator[tuple[ast.FunctionDef, str]]:
    """Yield each function with its Cython source, without comments."""
    lines = source.split("\n")
    waiting: list[ast.stmt] = list(tree.body)
    for node in waiting:
        waiting += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        if isinstance(node, ast.FunctionDef):
            own = lines[node.lineno - 1 : node.end_lineno]
            yield node, "\n".join(line.partition("#")[0] for line in own)


def byte_pointers(source: str) -> dict[str, str]:
    """Map each name that is declared as a pointer to bytes to its type."""
    return {each[2] or each[4]: each[1] or each[3] for each in _BYTES.finditer(source)}


def memory_findings(
    path: Path, function: ast.FunctionDef, body: str, in_file: dict[str, str]
) -> Iterator[LintFinding]:
    """Check one function. `in_file` holds the whole file's byte pointers, attributes included."""
    declared = _Declared(body, in_file)
    tests_host = _HOST_TEST.search(body)
    converted = set(_CONVERTS.findall(body))
    for number, line in enumerate(body.split("\n"), function.lineno):
        for start, rule, what, likely in (*declared.casts(line), *declared.copies(line)):
            is_converted = _CONVERTS.search(line) or converted & set(re.findall(r"\w+", line))
            likely = likely and not (tests_host or is_converted or _MASKS.search(line))
            message = f"{what} in the host's byte order"
            yield LintFinding(path, number, start + 1, rule, message, likely, function.name)


class _Declared:
    """The byte pointers and the multi-byte numbers of one function, with their types."""

    def __init__(self, body: str, in_file: dict[str, str]) -> None:
        self._bytes = byte_pointers(body)
        for name in in_file.keys() & set(re.findall(r"\bself\.(\w+)", body)):
            self._bytes[f"self.{name}"] = in_file[name]
        self._numbers = {
            each.partition("=")[0].strip(): kind
            for kind, names in _NUMBERS.findall(body)
            for each in names.split(",")
        }
        self._arrays = set(_ARRAY_MEMORY.findall(body))

    def casts(self, line: str) -> Iterator[tuple[int, str, str, bool]]:
        for cast in CAST.finditer(line):
            operand, kind = _OPERAND.match(line, cast.end()), re.split("[ .]", cast[1])[-1]
            if cast[2] != "*" or not operand:
                continue
            if re.fullmatch(_WIDE, kind) and (pointer := self._bytes.get(operand[2])):
                # A plain char pointer may point into an array of the wider type.
                is_integer_field = operand[3] is not None and kind not in ("float", "double")
                is_bytes = not pointer.startswith("char") or "_t" in kind or is_integer_field
                likely = is_bytes and operand[2] not in self._arrays
                yield cast.start(), "EC001", f"bytes are used as {cast[1]!r}", likely
            elif re.fullmatch(_BYTE, kind) and operand[1] and operand[2] in self._numbers:
                yield cast.start(), "EC002", f"{self._numbers[operand[2]]!r} is used as bytes", True

    def copies(self, line: str) -> Iterator[tuple[int, str, str, bool]]:
        if not (copy := _COPY.search(line)):
            return
        ends = [_OPERAND.match(copy[1]), _OPERAND.match(copy[2])]
        for one, other in (ends, ends[::-1]):
            if one and other and one[1] and one[2] in self._numbers and other[2] in self._bytes:
                what = f"{self._numbers[one[2]]!r} is copied to or from bytes"
                yield copy.start(), "EC005", what, True
