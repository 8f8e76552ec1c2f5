"""Sparse tensors in onnxruntime's three layouts, for every element type.

Zero means all bits zero (or the empty string), so -0.0 and NaN are always kept.
"""

from endian.sparse.layouts import BlockSparse, Coo, Csr

__all__ = ["BlockSparse", "Coo", "Csr"]
