"""A copy of an image's root, for the backends that cannot mount it read-only.

A guest may write to the copy. The next run notices, and starts from a fresh one.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

from endian.qemu import cache
from endian.qemu.images import Image
from endian.qemu.images.image import tool_command
from endian.settings import Settings

_PROGRAMS = ("usr/bin", "usr/sbin")
_MOVED = "usr/libexec/endian"
_FORM = 2  # Raise this when the same image would give a different copy.


def working_copy(image: Image, settings: Settings, *, wrapped: bool) -> Path:
    """Return the copy. With `wrapped`, a script that starts the emulator replaces each program."""
    folder = cache.scratch(settings) / image.id / ("direct" if wrapped else "proot")
    root, record = folder / "root", folder / "fingerprint"

    def fill(staging: Path) -> None:
        _copy(image.root, staging / "root")
        if wrapped:
            # qemu prefers the root's own path where there is one, even an empty /tmp.
            for entry in (staging / "root").iterdir():
                if not entry.is_symlink() and entry.name != "usr":
                    shutil.rmtree(entry)
            _wrap_programs(image, staging / "root", root)
        (staging / record.name).write_text(_fingerprint(staging / "root", root))

    with cache.locked(folder.with_name(f"{folder.name}-check")):
        if not record.exists() or record.read_text() != _fingerprint(root, root):
            # Two quick renames, since another guest may be running in the old copy.
            fresh, old = folder.with_suffix(".new"), folder.with_suffix(".old")
            for leftover in (fresh, old):
                cache.discard(leftover)
            cache.publish(fresh, fill)
            if folder.exists():
                folder.rename(old)
            fresh.rename(folder)
            cache.discard(old)
    return root


def interpreter(script: Path, root: Path) -> list[str]:
    """Return the command in the `#!` line of `script`, if the image has that program."""
    try:
        with script.open("rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    words = os.fsdecode(line[2:]).split(maxsplit=1) if line.startswith(b"#!") else []
    if words and words[0].startswith("/") and os.path.lexists(f"{root}{words[0]}"):
        return [word.strip() for word in words]
    return []


def is_python(program: str) -> bool:
    return bool(re.fullmatch(r"(/usr)?/bin/python[\d.]*", program))


def _copy(source: Path, destination: Path) -> None:
    # Not copytree, which hides a full disk in a list of errors.
    destination.mkdir()
    for entry in source.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _copy(entry, destination / entry.name)
        else:
            shutil.copy2(entry, destination / entry.name, follow_symlinks=False)


def _wrap_programs(image: Image, staging: Path, root: Path) -> None:
    (staging / _MOVED).mkdir(parents=True)
    for path in [path for folder in _PROGRAMS for path in sorted((staging / folder).glob("*"))]:
        if path.is_symlink() or not path.is_file():
            continue
        real = root / _MOVED / path.name
        # "$0" keeps sys.executable on this script, so that Python's children are emulated too.
        if words := interpreter(path, staging):
            # The Python on PATH is the one that knows the guest's packages.
            program = "python3" if is_python(words[0]) else f"{root}{words[0]}"
            command = shlex.join([program, *words[1:], str(real)])
        elif image.emulated:
            emulator = shlex.join([str(image.emulator), "-L", str(root)])
            command = f'{emulator} -0 "$0" {shlex.quote(str(real))}'
        else:
            loader = shlex.join(tool_command(root, image.host, real)[:-1])
            command = f'{loader} --argv0 "$0" {shlex.quote(str(real))}'
        path.rename(staging / _MOVED / path.name)
        path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        path.chmod(0o755)


def _fingerprint(folder: Path, root: Path) -> str:
    """Return a digest that changes if anything below `folder` changes, or if `root` moves."""
    seen: list[object] = [_FORM, str(root)]
    waiting = [str(folder)]
    try:
        while waiting:
            for entry in sorted(os.scandir(waiting.pop()), key=lambda entry: entry.name):
                status = entry.stat(follow_symlinks=False)
                if not status.st_mode & 0o777:  # A running proot's stand-in for a mount point.
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                    seen.append((entry.name, status.st_mode))
                else:
                    seen.append((entry.name, status.st_size, status.st_ctime_ns))
    except OSError:
        return "unreadable"
    return cache.digest(seen)
