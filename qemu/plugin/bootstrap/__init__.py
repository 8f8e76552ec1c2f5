"""Files that other interpreters run or import by their paths, and not as part of endian."""
