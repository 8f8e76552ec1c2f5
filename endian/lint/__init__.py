"""Find byte-order assumptions in Python, Cython, C, C++ and Rust. See `run.lint_paths`."""
