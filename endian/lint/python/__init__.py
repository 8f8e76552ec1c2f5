"""The rules for Python and Cython, over the standard library's syntax tree."""
