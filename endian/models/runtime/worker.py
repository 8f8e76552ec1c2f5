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
from endian.serialization.model_set import open_models


def describe_machine() -> dict[str, str]:
    return {
        "machine": platform.machine(),
        "byteorder": sys.byteorder,
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def digests(path: str, limits: Limits) -> dict[str, Any]:
    """The digests of the tensors that can be read, and the first error, if there is one."""
    found, errors = {}, []
    try:
        for key, tensor in open_models(path, limits).tensors.items():
            try:
                found[key] = value_digest(tensor.numpy(copy=False), tensor.type)
            except EndianError as error:
                errors.append(str(error))
    except (EndianError, OSError) as error:
        errors.append(str(error))
    return {"digests": found, "error": errors[0] if errors else None}


def work(job: dict[str, Any]) -> dict[str, Any]:
    limits = Limits(**job["limits"])
    if "decode" in job:
        return {"files": [digests(path, limits) for path in job["decode"]]}
    from endian.models.runtime import execution

    if "load" in job:
        return execution.load(job["load"])
    return execution.execute(**job["run"], limits=limits)


if __name__ == "__main__":
    result = work(json.loads(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).write_text(json.dumps(result | {"host": describe_machine()}))
