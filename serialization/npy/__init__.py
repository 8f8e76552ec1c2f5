"""NumPy's `.npy` and `.npz` files, which are read without pickle."""
