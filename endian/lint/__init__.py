"""Byte-order assumptions in Python, Cython, C, C++ and Rust: source in, findings out.

The entry point is `run.lint_paths`. Nothing is imported here, so that `markers` loads on its own
in any interpreter.
"""
