"""The helper process between a launcher and its guest.

It runs in a fresh `python -I -S` as the top-level package `sandbox`, because namespaces need a
process with one thread. So it imports nothing of endian, and little else.
"""

REFUSAL = "endian: refused to run {}: it is a program for the host, not for s390x"
