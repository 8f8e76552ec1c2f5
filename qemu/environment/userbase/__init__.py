"""The store of unpacked packages, and assembling what the guest imports."""
