import io
import sys

import numpy as np
import pytest

from endian.qemu.plugin.values.texts import compare, in_exception

FOREIGN = "<" if sys.byteorder == "big" else ">"


@pytest.mark.parametrize("code", ["f4", "f8", "u2", "c8"])
@pytest.mark.parametrize("text", [repr, lambda a: str(a.dtype), lambda a: a.dtype.str])
def test_a_dtype_in_text(code, text):
    if text is repr and FOREIGN not in repr(np.ones(2, FOREIGN + code)):
        pytest.skip("this NumPy's repr does not show the order")
    assert compare(text(np.ones(2, FOREIGN + code)), text(np.ones(2, code))) == (
        f"the texts differ only in a dtype's byte order: '{FOREIGN}{code}' is not native here"
    )


def test_a_message_that_has_both_numbers():
    assert in_exception(ValueError("magic 0xd4c3b2a1, not 0xa1b2c3d4"), []) == (
        "0xd4c3b2a1, in the message, is 0xa1b2c3d4 with its 4 bytes reversed"
    )


@pytest.mark.endian("big")
def test_a_lone_number_is_certain_only_if_its_bytes_were_at_hand():
    error = EOFError("expected 50331648 bytes")
    assert in_exception(error, [io.BytesIO(b"\3\0\0\0abc")]) == (
        "50331648, in the message, is 3 with its 4 bytes reversed"
    )
    assert "may be 3 with" in in_exception(error, [b"abc"])


@pytest.mark.parametrize(
    "message", ["over 16777216 bytes", "1 of 256", "port 8080", "0.50331648 s", "id a50331648"]
)
def test_ordinary_numbers_get_no_hint(message):
    assert in_exception(ValueError(message), []) is None


def test_text_that_decodes_only_in_the_other_order():
    other = "utf-32-le" if sys.byteorder == "big" else "utf-32-be"
    with pytest.raises(UnicodeDecodeError) as caught:
        "ok".encode(other).decode("utf-32")
    assert f"valid {other};" in in_exception(caught.value, [])
