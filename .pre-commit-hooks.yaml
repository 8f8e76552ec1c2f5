- id: endian-lint
  name: endian lint
  description: Find byte-order assumptions in Python, Cython, C, C++ and Rust
  entry: endian lint
  language: python
  # A hook cannot ask for an extra. These are the extra "linter".
  additional_dependencies:
    - pathspec>=0.12
    - tree-sitter>=0.25
    - tree-sitter-c>=0.23
    - tree-sitter-cpp>=0.23
    - tree-sitter-python>=0.25
    - tree-sitter-rust>=0.24
  files: \.(pyw?|pyx|pxd|pxi|c|h|cc|cpp|cxx|hh|hpp|hxx|inl|ipp|tcc|rs)$
  require_serial: true
