"""`endian doctor`: what this host can do."""

import argparse

from endian.cli import _images
from endian.cli._options import add_json
from endian.cli._report import print_json, print_line, print_table
from endian.core.errors import EXIT_CLEAN, EXIT_HOST
from endian.qemu.doctor import examine


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--libraries",
        action="store_true",
        help="report instead which libraries have byte-order faults on s390x",
    )
    parser.add_argument("--offline", action="store_true", help="do not check the mirror")
    _images.add_source(parser)
    _images.add_backend(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    settings = _images.settings_from(args)
    if args.libraries:
        from endian.cli._libraries import report

        return report(settings, args.json)
    checks, backend = examine(settings, offline=args.offline)
    ready = all(check.status != "fault" for check in checks)
    if args.json:
        print_json({"ready": ready, "backend": backend, "checks": [c._asdict() for c in checks]})
    else:
        print_table(("CHECK", "STATUS", "DETAIL"), checks)
        good = f"This host can run s390x programs, with the {backend} backend."
        print_line(good if ready else "This host is not ready: see each fault above.")
    return EXIT_CLEAN if ready else EXIT_HOST
