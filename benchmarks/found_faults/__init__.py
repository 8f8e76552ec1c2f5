"""The faults that docs/reference/found.md lists, confirmed on s390x."""
