"""Python package indexes, which endian reads through uv with the user's settings."""
