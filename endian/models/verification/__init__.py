"""Check that a model reads and runs the same on this host and on s390x."""
