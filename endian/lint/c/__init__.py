"""The rules for C and C++, over tree-sitter's syntax tree."""
