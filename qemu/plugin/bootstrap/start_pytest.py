"""Starts pytest with the same import order natively and in a guest. Any Python can parse it.

The first argument is a `StartOptions` as JSON. The others are pytest's.
"""

import json
import os
import runpy
import sys


def refuse(problem):  # type: (str) -> None
    sys.stderr.write("endian: error: " + sys.executable + " " + problem + "\n")
    sys.exit(2)


def main():  # type: () -> None
    if sys.version_info < (3, 10):  # noqa: UP036
        refuse("is Python " + sys.version.split()[0] + ", and `endian test` needs 3.10 or newer")
    from importlib.util import find_spec

    path, first, last, spares, unset = json.loads(sys.argv.pop(1))
    for name in unset:
        del os.environ[name]
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # Python has put this script's folder there.
    sys.path[:] = first + (path or sys.path) + last
    borrowed = [module for module in spares if not find_spec(module)]
    sys.path += [spares[module] for module in borrowed]
    if "pytest" in borrowed and "xdist" in spares:  # A worker imports pytest as it starts.
        folders = [os.environ.get("PYTHONPATH"), spares["pytest"]]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    try:
        import pytest
    except ImportError as error:
        refuse("cannot import pytest (" + str(error) + "); install it there, or use --python")
    if getattr(pytest, "version_tuple", (0,)) < (7, 2):
        refuse("has pytest " + pytest.__version__ + ", and endian needs 7.2 or newer")
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
