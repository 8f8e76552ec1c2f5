"""Other projects' suites on s390x, from unmodified source releases with no [tool.endian]."""
