"""Compiles what an s390x pytest imports, and rewrites its assertions, at native speed.

Bytecode does not depend on the CPU, so the image's Python for the host does it, on request.
"""
