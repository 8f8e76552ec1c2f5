"""Reduce Cython to Python, with every statement on the line where it was."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator

CAST = re.compile(r"(?<![\w)\]'\"])<\s*([A-Za-z_][\w. ]*?)\s*(\**)\s*\??>(?=\s*[\w(&<])")
_ADDRESS = re.compile(r"(?<=[(,=])(\s*)&")
_HEADING = re.compile(r"(?:cp?def|def|async def)\b[^=(]*?(\w+)\s*\((.*)\)[^()]*:$", re.DOTALL)
_DECLARATION = re.compile(r"(?:cdef\s+)?(?:[\w.]+(?:\[[^\]]*\])?[\s*]+)+(?=\w+\s*=[^=])")
_LAYOUT = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


def as_python(source: str, outline: bool = False) -> str:
    """Empty the statements that have no Python form. An outline keeps only functions and blocks."""
    lines = source.split("\n")
    for first, last, comments in _statements(source):
        own = lines[first - 1 : last]
        code = [line[: comments.get(at)] for at, line in enumerate(own, first)]
        indent = own[0][: len(own[0]) - len(own[0].lstrip())]
        text = _translated("\n".join(code).strip(), outline)
        if text == "pass" and last > first:
            # A marker, and the function that it ends, must still cover all its lines.
            text = "(" + "\n" * (last - first) + ")"
        new = (indent + text).split("\n")
        new += [""] * (len(own) - len(new))
        for at, column in comments.items():
            if first <= at <= last and not new[at - first].endswith("\\"):
                new[at - first] += f"  {lines[at - 1][column:]}"
        lines[first - 1 : last] = new
    return "\n".join(lines)


def _statements(source: str) -> Iterator[tuple[int, int, dict[int, int]]]:
    """Yield each statement's first and last line, and the columns at which its comments start."""
    first, comments = 0, {}
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT and first:
            comments[token.start[0]] = token.start[1]
        elif token.type == tokenize.NEWLINE and first:
            yield first, token.start[0], comments
            first, comments = 0, {}
        elif not first and token.type not in (*_LAYOUT, tokenize.NEWLINE):
            first = token.start[0]


def _translated(text: str, outline: bool) -> str:
    if heading := _HEADING.match(text):
        parameters = (re.findall(r"\w+", each.partition("=")[0]) for each in heading[2].split(","))
        names = dict.fromkeys(each[-1] for each in parameters if each)
        text = f"def {heading[1]}({', '.join(names)}):"
        return text if parses(f"{text} 0") else f"def {heading[1]}():"
    if outline:
        return "if 1:" if text.endswith(":") else "pass"
    text = _ADDRESS.sub(r"\1 ", CAST.sub(lambda cast: " " * len(cast[0]), text)).lstrip()
    text = re.sub(r"^cdef class\b", "class", re.sub(r"\bcimport\b", "import", text))
    keyword = re.match(r"\w*", text)
    word = keyword[0] if keyword else ""
    if text.endswith(":"):
        if word == "except":
            return "except Exception:"
        if word in ("else", "try", "finally") or parses(f"{text.removeprefix('el')}\n 0"):
            return text
        return "elif 1:" if word == "elif" else "if 1:"
    if word in ("elif", "else", "except", "finally", "try"):
        return {"elif": "elif 1: 0", "except": "except Exception: 0"}.get(word, f"{word}: 0")
    if not text.startswith("@") and parses(text):
        return text
    if (declared := _DECLARATION.match(text)) and parses(rest := text[declared.end() :]):
        return rest.replace("=", " " * declared.end() + "=", 1)
    return "if 1: 0" if word == "if" else "pass"


def parses(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True
