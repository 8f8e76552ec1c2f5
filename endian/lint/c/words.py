"""The words by which C code converts, or tests its host."""

import re

CONVERTS = re.compile(
    r"(?i)(b|byte_?)swap|swap\w*(\d\d|[248]\b|byte|short|long|int|word|[lb]e\b)|swab|[nh]to[nh][sl]"
    r"|hto[lb]e|[lb]e\d*_?to_?(h|cpu|host|native)|(from|to)_?([lb]e|little|big)(?![a-z])"
    r"|\b_*[lb]e_?(16|32|64)\b|(?-i:byteReverse)|endian\w*\s*\("
)
ORDER_TEST = re.compile(
    r"(?i:(big|little|host|native)_?endian|byte_?order|is_?(big|little|[lb]e)\b|endianness)"
    r"|\b_*(ARMEB|MIPSE[BL])_*\b"
)
# Each of these has one byte order.
PLATFORM = re.compile(
    r"\b_*(s390x?|x86_64|i386|amd64|SSE\w*|AVX\w*|M_X64|M_IX86|WIN32|MSC_VER)_*\b"
)
