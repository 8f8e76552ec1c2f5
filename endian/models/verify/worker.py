"""The process that does one side's work: `python -m endian.models.verify.worker JOB RESULT`.

Both files are JSON. It imports little, since it starts under emulation.
"""

import json
import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np

from endian.core.errors import EndianError
from endian.core.limits import Limits
from endian.models.digests import value_digest
from endian.serialization import open_model


def describe_machine() -> dict[str, str]:
    return {
        "machine": platform.machine(),
        "byteorder": sys.byteorder,
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def digests(path: str | Path, limits: Limits) -> dict[str, str]:
    with open_model(path, limits=limits) as model:
        return {key: value_digest(tensor.numpy()) for key, tensor in model.items()}


def work(job: dict[str, Any]) -> dict[str, Any]:
    limits = Limits(**job["limits"])
    if "run" in job:
        from endian.models.verify.execution import execute

        return execute(**job["run"], limits=limits)
    files: list[dict[str, Any]] = []
    for path in job["decode"]:
        try:
            files.append({"digests": digests(path, limits)})
        except EndianError as error:
            files.append({"error": str(error)})
    return {"files": files}


if __name__ == "__main__":
    result = work(json.loads(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).write_text(json.dumps(result | {"host": describe_machine()}))
