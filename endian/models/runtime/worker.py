"""The process that does one side's work: `python -m endian.models.runtime.worker JOB RESULT`.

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


def decode(path: str, limits: Limits) -> dict[str, Any]:
    """The digests of the tensors that can be read, and the first error, if there is one."""
    digests, errors = {}, []
    try:
        with open_model(path, limits=limits) as model:
            for key, tensor in model.items():
                try:
                    digests[key] = value_digest(tensor.numpy(), tensor.type)
                except EndianError as error:
                    errors.append(str(error))
    except EndianError as error:
        errors.append(str(error))
    return {"digests": digests, "error": errors[0] if errors else None}


def work(job: dict[str, Any]) -> dict[str, Any]:
    limits = Limits(**job["limits"])
    if "run" in job:
        from endian.models.runtime.execution import execute

        return execute(**job["run"], limits=limits)
    return {"files": [decode(path, limits) for path in job["decode"]]}


if __name__ == "__main__":
    result = work(json.loads(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).write_text(json.dumps(result | {"host": describe_machine()}))
