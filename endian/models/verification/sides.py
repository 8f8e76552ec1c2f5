"""Where work can be done: on this host, on s390x, or in the s390x image's twin."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from endian.core.byteorder import HOST
from endian.core.errors import HostError
from endian.core.limits import Limits
from endian.models.runtime.child import WORKER, ask_worker, start_here
from endian.progress import Progress
from endian.qemu.guest import module_image, run_module
from endian.settings import Settings


class Side(Enum):
    HERE = "here"
    BIG = "on s390x"
    TWIN = "in the twin image"


@dataclass(frozen=True)
class Sides:
    settings: Settings
    limits: Limits
    scratch: Path
    models: Sequence[Path]
    with_runtime: bool
    progress: Progress
    _built: set[Side] = field(default_factory=lambda: {Side.HERE})

    def ask(self, side: Side, job: dict[str, Any], doing: str) -> dict[str, Any]:
        sets, twin = ["runtime"] if self.with_runtime else [], side is Side.TWIN
        if HOST == "little" and side not in self._built:
            module_image(self.settings, sets, twin=twin)
            self._built.add(side)
        self.progress(f"{doing} {side.value}")

        def start_there(request: Path, reply: Path) -> "subprocess.CompletedProcess[bytes]":
            folders = {each.parent for path in self.models for each in (path, path.resolve())}
            binds = [self.scratch, *folders]
            return run_module(
                WORKER, request, reply, settings=self.settings, sets=sets, twin=twin, binds=binds
            )

        start = start_here if side is Side.HERE else start_there
        result = ask_worker(job, self.scratch, self.limits, start, side.value)
        if side is Side.BIG and result["host"]["byteorder"] != "big":
            raise HostError(f"the guest is {result['host']['machine']}, which is not big-endian")
        return result
