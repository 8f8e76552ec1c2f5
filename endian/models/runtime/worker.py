"""The process that decodes, loads or runs a model, started as `python -m ... JOB RESULT`.

Both files are JSON. The worker imports little, because it starts under emulation.
"""

import json
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from endian.core.errors import EndianError
from endian.core.limits import Limits
from endian.core.types import Array, ElementType
from endian.models.digests import value_digest
from endian.models.installed_runtime import (
    CPU,
    LOG_FATAL_ONLY,
    copied_out,
    is_runtime_error,
    load_runtime,
)
from endian.models.runtime.launch import read_arrays, write_arrays
from endian.serialization.files.external import data_path
from endian.serialization.formats import Format, detect, map_source
from endian.serialization.model_set import open_models
from endian.sparse import Coo

# The types that `InferenceSession.run` neither takes nor returns, by the runtime's names.
_BEYOND_NUMPY = {f"tensor({e.name.lower()})": e for e in ElementType if e >= ElementType.BFLOAT16}


def execute(inputs: str, outputs: str, **how: Any) -> dict[str, Any]:
    """Call `compute` on the arrays in the file `inputs`, and write the file `outputs`."""
    version = None
    try:
        version = load_runtime().__version__
        write_arrays(Path(outputs), compute(feeds=read_arrays(Path(inputs)), **how))
    except Exception as error:
        if not (isinstance(error, EndianError | ValueError) or is_runtime_error(error)):
            raise
        return {"runtime": version, "error": " ".join(str(error).split())}
    return {"runtime": version}


def load(model: str) -> dict[str, Any]:
    """Load `model` unoptimized, and give the runtime's error if there is one."""
    runtime = load_runtime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # This saves a copy.
    try:
        _open_bare(runtime, model, options)
    except Exception as error:  # The runtime's errors have no base class of their own.
        return {"error": " ".join(str(error).split())}
    return {}


def compute(
    model: str,
    feeds: dict[str, Array],
    *,
    through_session: bool,
    limits: Limits,
    optimize: bool = True,
    optimized_to: str | None = None,
) -> dict[str, Array]:
    """Run `model`. The bare runtime can also save its optimized graph, to `optimized_to`."""
    runtime = load_runtime()
    options, levels = runtime.SessionOptions(), runtime.GraphOptimizationLevel
    options.log_severity_level = LOG_FATAL_ONLY
    # An x86 without VNNI lets 8-bit products saturate unless told this, and would be no reference.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if optimized_to:
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED  # Higher is for one CPU.
        options.optimized_model_filepath = optimized_to
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name",
            data_path(Path(optimized_to)).name,
        )
    if through_session:
        from endian.models.runtime.session import Session

        session = Session(model, options, providers=[CPU], limits=limits)
        names = [each.name for each in session.get_outputs()]
        results = dict(zip(names, session.run(None, feeds), strict=True))
    else:
        results = _run_bare(runtime, model, options, feeds)
    return dict(pair for name, value in results.items() for pair in _arrays(name, value, limits))


def _open_bare(runtime: Any, model: str, options: Any) -> Any:
    # The runtime would go by the suffix.
    is_ort = detect(map_source(model)) is Format.ORT
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    return runtime.InferenceSession(model, options, providers=[CPU], enable_fallback=False)


def _run_bare(runtime: Any, model: str, options: Any, feeds: dict[str, Array]) -> dict[str, Any]:
    session = _open_bare(runtime, model, options)
    given = {name: _feed(runtime, array) for name, array in feeds.items()}
    types = {each.name: each.type for each in session.get_outputs()}
    plain = [name for name in types if types[name] not in _BEYOND_NUMPY]
    results = dict(zip(plain, session.run(plain, given), strict=True)) if plain else {}
    # Sub-byte values are left out: the runtime gives no sure way to read them.
    special = [n for n in types if n not in results and _BEYOND_NUMPY[types[n]].bits >= 8]
    if special:
        wrap = runtime.OrtValue.ortvalue_from_numpy
        wrapped = {n: wrap(v) if isinstance(v, np.ndarray) else v for n, v in given.items()}
        for name, value in zip(special, session.run_with_ort_values(special, wrapped), strict=True):
            results[name] = copied_out(value, _BEYOND_NUMPY[types[name]])
    return results


def _feed(runtime: Any, array: Array) -> Any:
    element = ElementType.of(array.dtype)
    if element not in _BEYOND_NUMPY.values() or element.bits < 8:
        return array
    bits = array.view(f"u{array.itemsize}")
    return runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, int(element))


def _arrays(name: str, value: Any, limits: Limits) -> Iterator[tuple[str, Array]]:
    """Yield an output of any kind as named arrays. An absent optional yields none."""
    if isinstance(value, list):
        for index, member in enumerate(value):
            yield from _arrays(f"{name}[{index}]", member, limits)
    elif isinstance(value, dict):
        yield f"{name}[keys]", np.array(list(value))
        yield f"{name}[values]", np.array(list(value.values()))
    elif hasattr(value, "get_coo_data"):
        coo = Coo(value.values(), value.get_coo_data().indices(), value.dense_shape())
        yield name, coo.to_dense(limits=limits)
    elif value is not None:
        yield name, np.asarray(value)


def describe_machine() -> dict[str, str]:
    return {
        "machine": platform.machine(),
        "byteorder": sys.byteorder,
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def digests(path: str, limits: Limits) -> dict[str, Any]:
    """Return the digests of the tensors that can be read, and the first error, if there is one."""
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
    if "load" in job:
        return load(job["load"])
    return execute(**job["run"], limits=limits)


if __name__ == "__main__":
    result = work(json.loads(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).write_text(json.dumps(result | {"host": describe_machine()}))
