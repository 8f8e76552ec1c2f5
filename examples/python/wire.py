"""Reads and writes a little-endian format. It has faults on s390x, on purpose."""

import struct


def read_count(header):
    (count,) = struct.unpack("I", header)
    return count


def save_level(path, level):
    path.write_bytes(struct.pack("f", level))


def load_level(path):
    (level,) = struct.unpack("f", path.read_bytes())
    return level


def write_count(count):
    return struct.pack("<I", count)
