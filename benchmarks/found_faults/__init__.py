"""The faults that docs/found.md lists, confirmed on s390x."""
