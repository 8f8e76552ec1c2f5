"""The helper process between a launcher and its guest.

It runs in a fresh `python -I -S` as the top-level package `sandbox`, because namespaces need a
process with one thread. So it imports nothing of endian, and little else.
"""

REFUSAL = "endian: refused to run {}: it is a program for the host, not for s390x"
# One Ctrl-C arrives from the terminal, and within this time from a parent that passes it on.
ECHO_SECONDS = 1.0
