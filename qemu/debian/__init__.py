"""Debian's archive: mirrors, signatures, indexes, dependencies, packages and locks."""
