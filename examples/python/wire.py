"""Reads and writes a little-endian format. Both directions are wrong on s390x, on purpose."""

import struct


def read_count(header):
    (count,) = struct.unpack("I", header)
    return count


def save_level(path, level):
    path.write_bytes(struct.pack("f", level))


def load_level(path):
    (level,) = struct.unpack("f", path.read_bytes())
    return level
