"""The names of Python's and NumPy's operations between numbers and bytes."""

# These follow the host's byte order, unless they are told another.
HOST_ORDER = frozenset(
    "pack pack_into unpack unpack_from iter_unpack to_bytes from_bytes frombuffer fromfile "  # noqa: SIM905
    "fromstring frombytes memmap tobytes tofile tostring view cast byteswap newbyteorder "
    "from_buffer from_buffer_copy string_at memmove readinto htons htonl ntohs ntohl".split()
)
# These do so only for some arguments: an array, a structure, "utf-16".
SOMETIMES = frozenset(
    "array ndarray bytes bytearray memoryview data encode decode write hex b64encode "  # noqa: SIM905
    "standard_b64encode urlsafe_b64encode hexlify compress crc32 adler32 digest hexdigest "
    "intdigest md5 sha1 sha256 sha512 blake2b".split()
)
# Methods that take bytes out of the process.
SENDS = frozenset({"send", "sendall", "sendto", "write", "write_bytes", "writestr"})
