"""Each rule's code, what it finds, and what to do about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LintRule:
    code: str
    summary: str
    advice: str


_STATE_IT = (
    "Find out which order the data is meant to have before stating one: files that big-endian "
    "hosts have already written will no longer load."
)
_ASSEMBLE = "Build the value from its bytes with shifts, or convert it with le32toh and its kin."

RULES = {
    rule.code: rule
    for rule in (
        LintRule(
            "EP001",
            "A struct format has multi-byte fields and no byte order",
            f"{_STATE_IT} A prefix also changes the sizes of fields, and removes padding.",
        ),
        LintRule("EP002", "Bytes are read as an array of a native multi-byte type", _STATE_IT),
        LintRule("EP003", "An array of a native multi-byte type is turned into bytes", _STATE_IT),
        LintRule(
            "EP004",
            "An array is viewed at another width",
            "State the order of the wider type, or split and join values with shifts.",
        ),
        LintRule(
            "EP005",
            "A native ctypes type is filled from bytes, or turned into them",
            f"{_STATE_IT} ctypes has LittleEndianStructure and BigEndianStructure.",
        ),
        LintRule("EP006", "sys.byteorder is given to to_bytes or from_bytes", _STATE_IT),
        LintRule(
            "EP007",
            "Bytes are swapped with no test of the host",
            "Convert to a type that states its order, or swap only if sys.byteorder differs.",
        ),
        LintRule(
            "EP008",
            "UTF-16 or UTF-32 is used with no byte order",
            "The codecs that end in -le and -be state it, but neither write nor remove a BOM.",
        ),
        LintRule(
            "EP009",
            "An ONNX tensor's raw data is made from native bytes",
            "ONNX stores little-endian. onnx.numpy_helper.from_array converts.",
        ),
        LintRule("EC001", "A pointer to bytes is read as a wider type", _ASSEMBLE),
        LintRule(
            "EC002",
            "A multi-byte value is read, written or sent as bytes",
            f"Split the value with shifts, or convert it with htole32 and its kin. {_STATE_IT}",
        ),
        LintRule(
            "EC003",
            "A number is reached through a pointer to another width",
            "Use a variable of the pointer's type, and assign it.",
        ),
        LintRule("EC004", "A union is written at one width and read at another", _ASSEMBLE),
        LintRule("EC005", "memcpy copies between different widths", _ASSEMBLE),
        LintRule(
            "EC006",
            "A Python format or member code has not its variable's width",
            "Use the code for the variable's type, such as n for Py_ssize_t.",
        ),
    )
}
