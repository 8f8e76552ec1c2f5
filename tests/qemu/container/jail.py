"""Run a command as an unprivileged user, on a host made worse in the ways that the options say.

All of it happens in new namespaces: the machine's own sysctls and binfmt_misc are not touched.
"""

import argparse
import os
import sys
from pathlib import Path

from endian.qemu.sandbox import linux, namespaces

UID = 1234


def jailed(*options):
    """The start of a command line."""
    return [sys.executable, __file__, *map(str, options), "--"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--deny-namespaces", action="store_true")
    parser.add_argument("--handler", help="give the host this emulator as its s390x handler")
    parser.add_argument("--small-disk", nargs=2, metavar=("FOLDER", "SIZE"))
    parser.add_argument("--read-only")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()

    outside = Path("/proc/self/ns/user").readlink()
    namespaces._unshare(f"0 {os.geteuid()} 1", f"0 {os.getegid()} 1")
    assert Path("/proc/self/ns/user").readlink() != outside
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_SLAVE)
    if args.handler:
        linux.mount("tmpfs", "/proc/sys/fs", "tmpfs")
        namespaces._register("/proc/sys/fs/binfmt_misc", args.handler)
    if args.small_disk:
        linux.mount("tmpfs", args.small_disk[0], "tmpfs", options=f"size={args.small_disk[1]}")
    if args.read_only:
        namespaces._apply("read-only", args.read_only, args.read_only)
    if args.deny_namespaces:
        # This namespace's own limit. The one below uses it up.
        Path("/proc/sys/user/max_user_namespaces").write_text("1")
    namespaces._unshare(f"{UID} 0 1", f"{UID} 0 1")
    os.execvp(args.command[0], args.command)  # A user other than 0 loses every capability here.


if __name__ == "__main__":
    main()
