"""Cargo's target folder, kept from one build of a checkout to the next.

Cargo judges freshness by dates, and does not open a fresh crate's files. Two rules make that safe:

- The checkout's own crates are compiled in every build, as the copy's .rs files are always new.
  rustc reads all their files, and its incremental cache goes by content.
- Other crates stay compiled. What they read, other than their own downloaded files, is noted. It
  is an input of each later build too, and if any of it changes, the folder is emptied.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.environment.crossbuild.inputs import Facts, fact
from endian.qemu.environment.crossbuild.source_copy import SourceCopy
from endian.qemu.environment.crossbuild.syscalls import Use
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext
from endian.qemu.environment.records import read_record, write_record

# For all projects together. The one that was built last is kept even if it is larger.
_BUDGET_BYTES = 4_000_000_000
# Cargo never deletes what an earlier version of a dependency left.
_MOST_GROWTH = 4
_CRATE_VARIABLE = re.compile(rb"(?:^|\0)(CARGO_MANIFEST_DIR|OUT_DIR)=([^\0]*)")
_VARIABLE = re.compile(rb"^(?:cargo::?rerun-if-env-changed=|# env-dep:)(\w+)", re.MULTILINE)


class CargoTarget:
    """The folder in which cargo builds the crates of `copy`."""

    def __init__(self, folder: Path, copy: SourceCopy, key: str) -> None:
        """`key` is a digest of the tools and their settings."""
        self._key = key
        self.folder = folder / "target"
        self._manifest = folder / "kept.json"
        self._copy = copy
        self._facts: Facts = {}
        self._first_size = 0
        self._generated: set[Path] = set()
        """The output folders of the checkout's build scripts."""

    @property
    def settings(self) -> dict[str, str]:
        """The variables that make cargo use this folder."""
        places = dict.fromkeys(("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"), str(self.folder))
        return places | {"CARGO_INCREMENTAL": "0" if self._copy.released else "1"}

    def resume(self) -> None:
        """Empty the folder unless it is whole, and was filled by the same tools."""
        record = read_record(self._manifest) or {}
        self._manifest.unlink(missing_ok=True)  # A build that is killed has not noted its reads.
        usable = record.get("key") == self._key and record["time"] <= time.time()
        if (
            usable
            and cache.intact(self.folder)
            and all(map(self._is_unchanged, record["facts"].items()))
        ):
            self._facts, self._first_size = record["facts"], record["first_size"]
        else:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)

    def record(self, path: str, use: Use, pid: int) -> None:
        """Record a file that a kept crate used. Call this after `SourceCopy.record`."""
        noted = path in self._facts and (use != "read" or ":" in self._facts[path])
        if use != "write" and not noted and self._copy.may_change(path) and self._is_kept(pid):
            self._facts[path] = fact(path, content=use == "read", hiding=False)

    def keep(self, *, built: bool) -> None:
        """Keep the folder for the next build, even if this one failed."""
        for folder in self._generated:  # A script may run make there, which trusts dates too.
            if folder.resolve().is_relative_to(self.folder.resolve()):
                shutil.rmtree(folder, ignore_errors=True)
        size = sum(path.lstat().st_size for path in self.folder.rglob("*"))
        first = self._first_size or (size if built else 0)
        if not first or size <= _MOST_GROWTH * first:
            cache.seal(self.folder)
            sizes = {"size": size, "first_size": first}
            write_record(
                self._manifest, key=self._key, facts=self._facts, time=time.time(), **sizes
            )

    @property
    def variables(self) -> list[str]:
        """The variables that build scripts and `env!` have declared to cargo."""
        files = [*self.folder.glob("**/build/*/output"), *self.folder.glob("**/deps/*.d")]
        return sorted({n.decode() for path in files for n in _VARIABLE.findall(path.read_bytes())})

    def _is_unchanged(self, entry: tuple[str, str]) -> bool:
        path, known = entry
        self._copy.use(path, "read" if ":" in known else "look")
        return fact(path, content=":" in known, hiding=False) == known

    def _is_kept(self, pid: int) -> bool:
        """Whether the process works for a crate that cargo may find fresh next time."""
        try:
            found = dict(_CRATE_VARIABLE.findall(Path(f"/proc/{pid}/environ").read_bytes()))
        except OSError:
            return True
        if b"CARGO_MANIFEST_DIR" not in found:
            return False
        crate = Path(os.fsdecode(found[b"CARGO_MANIFEST_DIR"]))
        if not self._copy.holds(crate) or (crate / ".cargo-checksum.json").exists():
            return True  # Downloaded, vendored, or named by an absolute path.
        self._generated.add(Path(os.fsdecode(found.get(b"OUT_DIR", b""))))
        return False


@contextmanager
def kept_target(context: BuildContext, copy: SourceCopy, key: str) -> Iterator[CargoTarget]:
    """Lock and yield a project's target folder. A source release gets a temporary one."""
    name = cache.digest(context.project.root, context.target, context.rebuild)
    shared = context.scratch / "cargo" / name
    folder = context.work / "cargo" if copy.released else shared
    with cache.locked(folder):
        target = CargoTarget(folder, copy, key)
        target.resume()
        yield target
    _trim(shared)


def _trim(folder: Path) -> None:
    """Delete other projects' folders that exceed the budget, least recently built first."""
    total = 0
    with suppress(OSError, HostError):
        folders = [path for path in folder.parent.glob("[!.]*") if path.is_dir()]
        for other in sorted(folders, key=lambda path: -path.stat().st_mtime):
            record = read_record(other / "kept.json")
            total += record["size"] if record else 0
            # One with no record is in use, or was left by a build that was killed.
            abandoned = not record and time.time() - other.stat().st_mtime > 24 * 3600
            if abandoned or (record and total > _BUDGET_BYTES and other != folder):
                cache.discard(other)
