"""Whether onnxruntime loads a model. `python -m` of this module is the process that tries."""

import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

# The steps of loading that read tensors' values.
_FOR_VALUES = re.compile(r"ShapeInferenceError|[Ss]parse|UnpackTensor|data overflow|bad_alloc")
_REFUSED = 1


@dataclass(frozen=True)
class Loading:
    status: Literal["loads", "fails", "not tried"]
    reason: str = ""


def try_loading(path: Path, runtime_format: str) -> Loading:
    """In a process of its own, since a damaged model can crash the runtime."""
    if find_spec("onnxruntime") is None:
        return Loading("not tried", "onnxruntime is not installed")
    command = [sys.executable, "-P", "-m", __name__, str(path.absolute()), runtime_format]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if not done.returncode:
        return Loading("loads")
    if done.returncode < 0:
        return Loading("fails", f"onnxruntime was killed by signal {-done.returncode}")
    if not (reason := " ".join(done.stdout.decode(errors="replace").split())):
        return Loading("not tried", "onnxruntime is installed, but does not start")
    if not _FOR_VALUES.search(reason):
        return Loading(
            "not tried", f"the runtime here refuses its graph, whatever the values: {reason}"
        )
    return Loading("fails", reason)


def _load(path: str, runtime_format: str) -> int:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.load_model_format", runtime_format)
    options.add_session_config_entry("session.disable_prepacking", "1")  # It copies the weights.
    try:
        onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # The runtime's have no base class of their own.
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        return _REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(_load(*sys.argv[1:]))
