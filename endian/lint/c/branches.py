"""Choose one branch of each #if that splits a statement, which the grammar cannot parse."""

import re
from itertools import pairwise

# The preprocessor cannot see data, so any order that a directive names is the host's.
ORDER_DIRECTIVE = re.compile(r"(?i:endian|byte_?order|_is_[lb]e\b)|\b_*(ARMEB|MIPSE[BL])_*\b")
OTHER_PLATFORM = re.compile(
    r"\b_+(x86_64|i386|amd64|S?SSE\w*|AVX\w*|M_X64|M_IX86|M_AMD64|M_ARM\w*|WIN32|WIN64|MSC_VER"
    r"|aarch64|arm|ARM_\w+)_*\b|\bWIN32\b"
)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(if|el|endif)(?:.*\\\n)*.*", re.MULTILINE)
_NOT_CODE = re.compile(rb"""/\*(?s:.*?)\*/|//.*|#(?:.*\\\n)*.*|"(?:\\.|[^"\n])*"|'\\?.'""")


def with_whole_statements(source: bytes) -> bytes:
    """Replace the other branches with spaces, so that lines and columns stay the same."""
    result = bytearray(source)
    waiting: list[list[re.Match[bytes]]] = []
    for directive in _DIRECTIVE.finditer(source):
        if directive[1] == b"if":
            waiting.append([])
        if waiting:
            waiting[-1].append(directive)
            if directive[1] == b"endif":
                _choose(result, waiting.pop())
    return bytes(result)


def _choose(source: bytearray, directives: list[re.Match[bytes]]) -> None:
    branches = [(a.end(), b.start()) for a, b in pairwise(directives)]
    test = directives[0][0].decode(errors="replace")
    # The rules must see a test of the byte order. A long branch is an include guard.
    if ORDER_DIRECTIVE.search(test) or branches[0][1] - branches[0][0] > 4000:
        return
    if all(_is_whole(bytes(source[start:end])) for start, end in branches):
        return
    elsewhere = re.search(r"if\s+0", test) or (
        OTHER_PLATFORM.search(test) and not re.search("!|ndef", test)
    )
    end = directives[-1].start()
    kept = branches[0]
    if elsewhere:
        kept = branches[-1] if len(branches) > 1 else (end, end)
    for start, stop in ((directives[0].start(), kept[0]), (kept[1], directives[-1].end())):
        source[start:stop] = re.sub(rb"[^\n]", b" ", source[start:stop])


def _is_whole(branch: bytes) -> bool:
    code = _NOT_CODE.sub(b"", branch).strip()
    balanced = code.count(b"{") == code.count(b"}")
    return balanced and code[-1:] in b";}" and not code.startswith(b"else")
