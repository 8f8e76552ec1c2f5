"""The `--endian` options, as arguments of argparse. They are spelt the same for every runner."""

from typing import Any

OPTIONS: dict[str, dict[str, Any]] = {
    "--endian": {
        "choices": ("native", "big", "both"),
        "help": "Run the tests on this machine, on s390x (emulated if need be), or on both "
        "with a verdict on each s390x failure",
    },
    "--endian-image": {"metavar": "NAME", "help": "The guest's Debian suite"},
    "--endian-backend": {
        "metavar": "NAME",
        "help": "How to enter the guest: auto (the default), namespace, host-binfmt, proot or "
        "direct",
    },
    "--endian-baseline": {
        "metavar": "FILE",
        "help": "A file of known s390x failures, which do not fail the run",
    },
    "--endian-baseline-update": {
        "action": "store_true",
        "help": "Write this run's s390x failures to that file",
    },
    "--endian-keep-writes": {
        "action": "store_true",
        "help": "Under --endian=big, put the files that the tests write into the checkout",
    },
    "--endian-diagnose": {
        "choices": ("all", "lines", "verdicts", "none"),
        "default": "lines",
        "help": "How far to investigate s390x failures: to the faulty line (the default), to a "
        "verdict, or not at all. `all` looks for the line with no time limit",
    },
    "--endian-timeout": {
        "type": float,
        "metavar": "SECONDS",
        "help": "When a test on s390x counts as hung",
    },
    "--endian-debug": {
        "metavar": "DIR",
        "help": "Keep every session's log and journal, and a log of endian's decisions",
    },
    "--endian-select": {
        "choices": ("all", "bytes"),
        "default": "all",
        "help": "With `bytes`, run on s390x only the tests that import something whose result "
        "can depend on byte order",
    },
    # These are two flags, since an option that may take a value would take the path after it.
    "--endian-trace": {
        "action": "store_const",
        "const": "list",
        "dest": "endian_trace",
        "help": "List where bytes that depend on byte order leave the project",
    },
    "--endian-trace=fail": {
        "action": "store_const",
        "const": "fail",
        "dest": "endian_trace",
        "help": "The same, and fail the run if there is such a place",
    },
}
