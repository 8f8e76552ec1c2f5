"""safetensors: a length, a JSON header, and little-endian data with no gaps."""
