"""Read and parse Python of any version."""

import ast
import os
import tokenize
import warnings

from endian.core.errors import needs_extra


def read_python(path: str | os.PathLike[str]) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except LookupError:  # A codec such as hex.
        raise SyntaxError("its coding is not one for text") from None


def parse_python(source: str) -> tuple[str, ast.Module]:
    """Return the source and its tree. Syntax too new for this interpreter is rewritten first."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return source, ast.parse(source)
        except SyntaxError:
            with needs_extra("linter"):
                from endian.lint.python.newer_syntax import as_older_python
        source = as_older_python(source)
        return source, ast.parse(source)
