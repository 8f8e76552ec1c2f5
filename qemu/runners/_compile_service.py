"""Starts the server that compiles Python for an s390x guest, at native speed."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from endian.qemu import cache
from endian.qemu.container import Container, guest_start
from endian.qemu.images.bytecode import bytecode_folder, can_compile
from endian.qemu.images.image import tool_command
from endian.qemu.plugin import bootstrap

_SERVER = Path(bootstrap.__file__).with_name("compile_server.py")


@contextmanager
def serving(container: Container, packages: Path, address: str) -> Iterator[None]:
    """Run the server at `address`. If it cannot start, the guest compiles by itself."""
    image = container.image
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
            usable = image.emulated and can_compile(image)
        except OSError:  # The temporary folder has too long a name for a socket.
            usable = False
        if usable:
            version = f"python{image.python_version}"
            python = tool_command(image.tools, image.host, image.tools / "usr/bin" / version)
            # That Python is a minimal one, so it borrows the guest's standard library.
            path = [image.root / "usr/lib" / version, packages / "lib" / version / "site-packages"]
            prefix = bytecode_folder(image, container.settings)
            with suppress(OSError):  # And its bytecode, which is filed under the guest's paths.
                (seen := prefix / image.root.relative_to("/")).mkdir(parents=True, exist_ok=True)
                (seen / "usr").symlink_to(prefix / "usr")
            path.append(Path(guest_start.__file__).parent)
            store = f"{cache.store(container.settings)}/"
            arguments = [str(listener.fileno()), store, *map(str, path)]
            listener.listen()
            server = subprocess.Popen(
                [*python, "-SP", "-Xutf8", _SERVER, *arguments],
                env={
                    "PYTHONHOME": str(image.tools / "usr"),
                    "PYTHONPYCACHEPREFIX": str(prefix),
                },
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    try:
        yield
    finally:
        if usable:
            server.kill()
            server.communicate()
        Path(address).unlink(missing_ok=True)
