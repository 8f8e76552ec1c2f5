"""Check onnxruntime's SessionOptions, and take over the ones that it would get wrong."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from endian.core.errors import UnsupportedError
from endian.models.installed_runtime import load_runtime
from endian.serialization.formats import Format

_CAST_CHAINS = "optimization.enable_cast_chain_elimination"
_CONTEXT_MODEL = "ep.context_enable"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_LOAD_FORMAT = "session.load_model_format"
_SAVE_FORMAT = "session.save_model_format"
_SAVE_DATA = "session.optimized_model_external_initializers_file_name"

_FORMATS = {"ONNX": Format.ONNX, "ORT": Format.ORT}

# SessionOptions cannot be copied, so a Session alters the caller's while it loads.
_options_lock = threading.RLock()


class SaveTarget(NamedTuple):
    path: str
    to: Format | None
    external: bool | None


def check_options(options: Any, *, has_bf16: bool) -> None:
    if has_bf16 and _entry(options, _CAST_CHAINS) not in ("", "0"):
        raise UnsupportedError(
            f"the session option {_CAST_CHAINS} would remove the Casts that round to bfloat16, "
            "and so change the results: leave it off"
        )
    if _entry(options, _CONTEXT_MODEL) not in ("", "0"):
        raise UnsupportedError(
            f"the session option {_CONTEXT_MODEL} has onnxruntime write a model, which damages "
            "weights on big-endian hosts: leave it off"
        )


def data_folder(options: Any) -> str | None:
    """Return where the options say that the external data of a model in memory lies."""
    return _entry(options, _DATA_FOLDER) or None


def saving_asked(options: Any) -> SaveTarget | None:
    with _options_lock:
        if options is None or not options.optimized_model_filepath:
            return None
        to = _FORMATS.get(_entry(options, _SAVE_FORMAT))
        external = True if _entry(options, _SAVE_DATA) else None
        return SaveTarget(options.optimized_model_filepath, to, external)


@contextmanager
def adjusted(options: Any, loading: Format, *, optimize: bool) -> Iterator[bool]:
    """Change `options` for one load, so that the runtime saves nothing and expects `loading`.

    This also turns optimization off unless `optimize` is set. It yields whether anything changed.
    """
    with _options_lock, ExitStack() as undo:

        def change(name: str, value: object) -> None:
            undo.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, value)

        saves = options is not None and bool(options.optimized_model_filepath)
        if saves:
            change("optimized_model_filepath", "")
        if not optimize:
            change(
                "graph_optimization_level", load_runtime().GraphOptimizationLevel.ORT_DISABLE_ALL
            )
        expected = _entry(options, _LOAD_FORMAT)
        if misleads := _FORMATS.get(expected, loading) is not loading:
            undo.callback(options.add_session_config_entry, _LOAD_FORMAT, expected)
            options.add_session_config_entry(_LOAD_FORMAT, loading.name)
        if saves or misleads or not optimize:
            yield True
            return
    yield False  # The lock is released first, so that models can load side by side.


def _entry(options: Any, key: str) -> str:
    try:
        return "" if options is None else str(options.get_session_config_entry(key))
    except RuntimeError:  # This is the runtime's only way to say that a key is not set.
        return ""
