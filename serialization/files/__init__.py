"""Map files, copy them with edits, and write them atomically."""
