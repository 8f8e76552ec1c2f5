"""`python -m endian`."""

import sys

from endian.cli import main

sys.exit(main())
