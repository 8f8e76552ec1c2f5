"""Finds which native test is which test of another run, where their ids depend on byte order."""

from .protocol import Cases


def pair(here: Cases, native: Cases) -> dict[str, str]:
    """The native id of each test that has another id here.

    The same ids in another order come from a set of parameters, so they are left alone.
    """
    found: dict[str, str] = {}
    for function, ours in here.items():
        theirs = native.get(function, ())
        if len(ours) == len(theirs) and set(ours) != set(theirs):
            found |= {a: b for a, b in zip(ours, theirs, strict=True) if a != b}
    return found
