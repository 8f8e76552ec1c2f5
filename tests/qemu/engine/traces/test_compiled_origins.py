"""Where differences begin, from traces of compiled code that are written out by hand."""

from endian.qemu.engine.traces.compiled.alignment import Alignment
from endian.qemu.engine.traces.compiled.origins import origins
from endian.qemu.engine.traces.compiled.recording import Event, Instruction, Kind, SourceLine

SOURCE = {
    1: "word = *(uint32_t *)bytes;",
    2: "total = word * 3;",
    3: "word = swap(word);",
    4: "wide = (unsigned long *)bytes;",
    5: "return *wide;",
    6: "size = read_size(bytes);",
    7: "use(size);",
}
BYTES, WORD, TOTAL, POINTER = 0x9000, 0x9100, 0x9200, 0x9300


def event(kind, line, address, value, size=4):
    """A line that is not in SOURCE is a library's."""
    own = SourceLine("a.c", line, "read") if line in SOURCE else None
    position = "a.c" if own else "random.h", line, 1, "read"
    return Event(kind, Instruction(position, own, line), size, address, value)


def read_word(value):
    return [event(Kind.LOAD, 1, BYTES, value), event(Kind.STORE, 1, WORD, value)]


def triple(value):
    return [event(Kind.LOAD, 2, WORD, value), event(Kind.STORE, 2, TOTAL, value * 3)]


def found(big, little, control=None):
    return origins(Alignment(big, little, control or little), lambda line: SOURCE[line.line])


def test_a_load_in_host_order_is_certain_when_its_difference_lasts():
    (origin,) = found(*(read_word(value) + triple(value) for value in (0x01020304, 0x04030201)))
    assert (origin.line.line, origin.is_byte_order, origin.certain) == (1, True, True)


def test_a_load_that_s390x_then_swaps_is_undone():
    swap = [event(Kind.STORE, 3, WORD, 0x04030201)]
    big = read_word(0x01020304) + swap + triple(0x04030201)
    (origin,) = found(big, read_word(0x04030201) + triple(0x04030201))
    assert origin.is_undone and not origin.certain


def test_what_differs_between_two_runs_in_the_twin_is_noise():
    assert found(read_word(0x01020304), read_word(0x04030201), read_word(7)) == []


def test_another_difference_is_never_certain():
    (origin,) = found(triple(5), triple(6))
    assert (origin.line.line, origin.is_byte_order, origin.certain) == (2, False, False)


def test_a_value_that_differed_in_a_library_says_so():
    (origin,) = found(*([event(Kind.STORE, 90, WORD, n), *triple(n)] for n in (5, 6)))
    assert (origin.line.line, origin.library) == (2, "random.h")


def test_a_value_is_followed_back_through_code_that_only_s390x_runs():
    only_on_s390x = [
        event(Kind.STORE, 4, POINTER, BYTES, size=8),
        event(Kind.LOAD, 5, BYTES, 15 << 32, size=8),
        event(Kind.STORE, 6, WORD, 0),
    ]
    big = [event(Kind.ENTER, 7, 0, 0), *only_on_s390x, event(Kind.LOAD, 7, WORD, 0)]
    (origin,) = found(big, [big[0], event(Kind.LOAD, 7, WORD, 15)])
    assert (origin.line.line, origin.only_on_s390x.line, origin.certain) == (4, 6, False)
