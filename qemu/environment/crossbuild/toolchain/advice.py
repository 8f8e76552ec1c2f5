"""What the user can do about a failed build. Nothing is advised that its output does not show."""

import re

from endian.qemu.environment.crossbuild.toolchain.context import BuildContext
from endian.qemu.environment.failures import REFUSES_PYTHON

_NEWER_RUST = re.compile(
    r"(\S+@\S+) requires rustc ([\d.]+)|package `([^`]+)` cannot be built because it requires "
    r"rustc ([\d.]+)"
)
_NEWER_CARGO = re.compile(
    r"feature `edition\d+` is required|older than the `\d+` edition|lock file version `?\d+"
    r"|error\[E0658\]"
)
_OTHER_PYTHON = re.compile(
    r"error:.* than PyO3's m(ax|in)imum supported version"
    r"|(?i:error):.*((Cannot install on|not support) Python|Python [\d.]+ is not supported)"
)
_NO_CRATES = re.compile(r"failed to (download|query replaced source|update registry|fetch)")
_NO_HEADER = re.compile(r"fatal error: (\S+): No such file")
_REFUSED = re.compile(r"\.(c|cc|cpp|cxx|h|hpp):\d+(:\d+)?: error: ")
_OWN_WHEEL = "or put an s390x wheel of it in a folder that PIP_FIND_LINKS names"


def explain(output: bytes, context: BuildContext) -> tuple[str, str]:
    """Return the problem, as a clause, and the advice, which may be empty."""
    text, suite = output.decode(errors="replace"), context.target.suite
    rust = f"the {suite} image has Rust {_upstream(context.version('rustc'))}"
    newer = f"Use an image with a newer compiler or an older version of the crate, {_OWN_WHEEL}."
    if _OTHER_PYTHON.search(text):
        advice = 'Choose another with python = "3.N" in [tool.endian], or another image.'
        return f"it {REFUSES_PYTHON} {context.target.python_version}", advice
    if found := _NEWER_RUST.search(text):
        crate, version = filter(None, found.groups())
        return f"the crate {crate} needs Rust {version}, and {rust}", newer
    if "error[E0554]" in text:
        return f"it needs a nightly Rust, and {rust}", f"Turn that feature off, {_OWN_WHEEL}."
    if _NEWER_CARGO.search(text):
        return f"it seems to need a newer Rust, and {rust}", newer
    if _NO_CRATES.search(text):
        return "cargo could not get its crates", "Check the network and cargo's own settings."
    if _REFUSED.search(text) and not _NO_HEADER.search(text):
        gcc = _upstream(context.gcc_version)
        return "its build failed", (
            f"If this compiles on the host, note that the guest has GCC {gcc} and Python "
            f"{context.target.python_version}, on {context.target.machine}."
        )
    return "its build failed", ""


def _upstream(version: str) -> str:
    return re.sub(r"^\d+:|[-+~].*", "", version)
