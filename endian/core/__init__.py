"""Element and block types, byte order and bit packing: the only place where bytes are swapped.

Nothing is imported here, so that `endian.core.errors` loads without NumPy.
"""
