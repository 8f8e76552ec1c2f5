"""Traces inside C, C++, Cython and Rust, from builds that record their loads and stores."""
