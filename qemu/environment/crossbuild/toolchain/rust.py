"""Rust: the host CPU's cargo and rustc, with the target's standard library."""

import os
from pathlib import Path

from endian.qemu.debian.suites import HOSTS
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext, Setup
from endian.qemu.machine import nearest_existing
from endian.text import dig, read_toml_if_any

_HOSTS_VARIABLES = (
    *("RUSTC", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS", "RUSTUP_TOOLCHAIN"),
    *("PYO3_PYTHON", "PYO3_CONFIG_FILE", "PYO3_CROSS", "PYO3_CROSS_LIB_DIR", "CARGO_BUILD_TARGET"),
    *("OPENSSL_DIR", "OPENSSL_LIB_DIR", "OPENSSL_INCLUDE_DIR"),
)
# The project's own opt-level stays. These only make a rebuild after an edit take seconds.
_QUICK = {"LTO": "off", "CODEGEN_UNITS": "256", "DEBUG": "false"}
_HOST_GCC = "host-gcc"


def cargo_home(scratch: Path) -> Path:
    """Return the user's CARGO_HOME, or a folder of the cache if that is read-only."""
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))  # noqa: PTH111
    return home.resolve() if os.access(nearest_existing(home), os.W_OK) else scratch / "cargo-home"


def rust_setup(context: BuildContext) -> Setup:
    home = cargo_home(context.scratch)
    variables: dict[str, str | None] = {
        **dict.fromkeys(_HOSTS_VARIABLES),
        "CARGO": "/usr/bin/cargo",
        "CARGO_HOME": str(home),
        "CARGO_BUILD_RUSTC": "/usr/bin/rustc",
        # Empty, these also turn off a wrapper that cargo's settings name, such as sccache.
        "RUSTC_WRAPPER": "",
        "RUSTC_WORKSPACE_WRAPPER": "",
        "CARGO_TERM_COLOR": "never",
        # Without a Cargo.lock, take the versions that this compiler can build.
        "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback",
        f"CARGO_TARGET_{_in_variable(_triple(context.image.host))}_LINKER": "/usr/bin/gcc",
    }
    pyproject = read_toml_if_any(context.project.root / "pyproject.toml")
    for profile in {"release", str(dig(pyproject, "tool.maturin.profile", "release"))}:
        variables |= {f"CARGO_PROFILE_{_in_variable(profile)}_{k}": v for k, v in _QUICK.items()}
    setup = Setup(variables, binds=[home])
    if context.image.emulated:
        _cross(context, setup)
    return setup


def _cross(context: BuildContext, setup: Setup) -> None:
    triple = _triple(context.target.architecture)
    python = f"usr/lib/python{context.target.python_version}"
    # That folder may hold the settings of the host CPU's Python too, and a link to each.
    python_settings = context.image.root / python / f"_sysconfigdata__{context.triplet}.py"
    setup.variables |= {
        "CARGO_BUILD_TARGET": triple,
        f"CARGO_TARGET_{_in_variable(triple)}_LINKER": context.program("gcc"),
        f"CARGO_TARGET_{_in_variable(_triple(context.image.host))}_LINKER": _HOST_GCC,
        "HOST_CC": _HOST_GCC,
        "PKG_CONFIG_ALLOW_CROSS": "1",
        "PYO3_CROSS_LIB_DIR": f"/{python}",
        "_PYTHON_SYSCONFIGDATA_NAME": python_settings.resolve().stem,
    }
    # Build scripts and macros run on the host's CPU. GCC takes the first `ld` on PATH.
    setup.scripts[_HOST_GCC] = context.script('PATH=/usr/bin exec gcc "$@"\n')
    # For a build that calls the compiler without cargo.
    setup.scripts["rustc"] = context.script(
        'case " $*" in *" --target"*) exec /usr/bin/rustc "$@";; esac\n'
        f'exec /usr/bin/rustc --target {triple} "$@"\n'
    )


def _triple(architecture: str) -> str:
    return f"{HOSTS[architecture].triplet.partition('-')[0]}-unknown-linux-gnu"


def _in_variable(name: str) -> str:
    return name.upper().replace("-", "_")
