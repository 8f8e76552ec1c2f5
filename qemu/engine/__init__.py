"""Runs a project's tests natively and on s390x, explains the failures, and decides the exit code.

The engine runs in endian's own Python, and never imports pytest. It runs tests in one way only: it
gives a `SessionSpec` to a runner, and gets a `SessionResult`.
"""

import logging

# The log of decisions is written only under `--endian-debug`.
logging.getLogger("endian").addHandler(logging.NullHandler())
