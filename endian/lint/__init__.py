"""Byte-order assumptions in Python, Cython, C, C++ and Rust: source in, findings out.

Nothing is imported here, so that `markers` loads on its own in any interpreter.
"""
