"""The compilers and build tools for a project. They are the host CPU's, so they run natively."""

from endian.qemu.environment.crossbuild.toolchain.table import (
    PROVIDED,
    Toolchain,
    runtime_libraries,
    toolchain_rules,
)

__all__ = ["PROVIDED", "Toolchain", "runtime_libraries", "toolchain_rules"]
