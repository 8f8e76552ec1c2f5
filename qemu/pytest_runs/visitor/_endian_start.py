"""The script that `endian test` gives to the project's interpreter. Any Python can parse it."""

import os
import runpy
import sys


def refuse(problem):  # type: (str) -> None
    sys.stderr.write("endian: error: " + sys.executable + " " + problem + "\n")
    sys.exit(2)


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        refuse("is Python " + sys.version.split()[0] + ", and `endian test` needs 3.10 or newer")
    # Python has put this folder first, with its links resolved, unless told not to.
    safe = getattr(sys.flags, "safe_path", False)
    sys.path[: 0 if safe else 1] = [os.path.dirname(__file__)]  # noqa: PTH120
    try:
        import pytest
    except ImportError as error:
        refuse(
            "cannot import pytest (" + str(error) + "); install the project's test requirements "
            "there, or name the interpreter that has them with --python"
        )
    if getattr(pytest, "version_tuple", (0,)) < (7, 2):
        refuse("has pytest " + pytest.__version__ + ", and endian needs 7.2 or newer")
    # Last, so that what works under `pytest` works here, and most of what needs `python -m pytest`.
    sys.path += [] if safe else [os.getcwd()]  # noqa: PTH109
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)
