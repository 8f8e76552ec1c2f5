"""The files that run inside the guest. They use the standard library alone."""
