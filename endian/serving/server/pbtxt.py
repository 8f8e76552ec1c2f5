"""Protobuf's text format, read without a schema.

The protobuf library cannot skip an unknown field such as `instance_group [{...}]`, so using it
would take the whole of Triton's schema, and a new release for each field that Triton adds.
"""

import re
from typing import TypeAlias

from google.protobuf.text_encoding import CUnescape

from endian.core.errors import MalformedError

# Each field's values in order. A scalar is its text, without quotes.
Fields: TypeAlias = dict[str, list["str | Fields"]]

_TOKEN = re.compile(r"""\s+|#.*|("(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[-+.\w]+|\S)""")
_CLOSERS = {"{": "}", "<": ">"}
_DEEPEST = 32


def parse(source: str) -> Fields:
    return _Parser(source).message("", 0)


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._matches = (match for match in _TOKEN.finditer(source) if match[1])
        self._token, self._position = "", 0
        self._take()

    def message(self, closer: str, depth: int) -> Fields:
        if depth > _DEEPEST:
            raise self._error(f"at most {_DEEPEST} levels of nesting")
        fields: Fields = {}
        while not self._accept(closer):
            if not self._token.isidentifier():
                raise self._error("a field's name" + (f" or {closer!r}" if closer else ""))
            values = fields.setdefault(self._take(), [])
            if not self._accept(":") and self._token not in ("[", *_CLOSERS):
                raise self._error("':' or '{'")
            if not self._accept("["):
                values.append(self._value(depth))
            elif not self._accept("]"):
                values.append(self._value(depth))
                while not self._accept("]"):
                    if not self._accept(","):
                        raise self._error("',' or ']'")
                    values.append(self._value(depth))
            if self._token in (",", ";"):
                self._take()
        return fields

    def _value(self, depth: int) -> "str | Fields":
        if self._token in _CLOSERS:
            return self.message(_CLOSERS[self._take()], depth + 1)
        if re.fullmatch(r"[-+.\w]+", self._token):
            return self._take()
        if not self._at_string():
            raise self._error("a value")
        pieces = []
        try:
            while self._at_string():  # Neighbouring strings are one.
                pieces.append(CUnescape(self._token[1:-1]))
                self._take()
            return b"".join(pieces).decode()
        except ValueError:
            raise self._error("a string of UTF-8 with valid escapes") from None

    def _at_string(self) -> bool:
        return len(self._token) > 1 and self._token[0] in "\"'"

    def _accept(self, token: str) -> bool:
        found = self._token == token
        if found:
            self._take()
        return found

    def _take(self) -> str:
        taken, match = self._token, next(self._matches, None)
        self._token, self._position = (match[1], match.start()) if match else ("", self._position)
        return taken

    def _error(self, expected: str) -> MalformedError:
        line = self._source.count("\n", 0, self._position) + 1
        found = repr(self._token[:40]) if self._token else "the end"
        return MalformedError(f"line {line}: expected {expected}, but found {found}")
