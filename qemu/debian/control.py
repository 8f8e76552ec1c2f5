"""The `Name: value` stanzas of Debian's indexes, releases and lists of sources."""

import re

_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)


def parse_stanza(text: str) -> dict[str, str]:
    """Return the fields by their names in lower case. A value's lines are joined with spaces."""
    return {name.lower(): " ".join(value.split()) for name, value in _FIELD.findall(text)}
