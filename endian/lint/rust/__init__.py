"""The rules for Rust, over tree-sitter."""
