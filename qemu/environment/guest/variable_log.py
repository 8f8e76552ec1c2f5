"""Notes which variables a build's Python processes look up. It is loaded as each of them starts."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

LOG = "ENDIAN_VARIABLE_LOG"


def install(path: str) -> None:
    noted: set[str] = set()
    # Copying the environment for a child reads it all. Those reads use the listing's own strings.
    listed: dict[int, str] = {}

    class Noting(type(os.environ)):  # type: ignore[misc]
        def __iter__(self) -> "Iterator[str]":
            names = list(super().__iter__())
            listed.update((id(name), name) for name in names)
            return iter(names)

        def __getitem__(self, name: str) -> str:
            if name not in noted and id(name) not in listed:
                noted.add(name)
                with open(path, "ab") as log:  # noqa: PTH123
                    log.write(os.fsencode(name) + b"\0")
            value: str = super().__getitem__(name)
            return value

    os.environ.__class__ = Noting


if __name__ == "_endian_variable_log" and LOG in os.environ:
    install(os.environ[LOG])
