"""A drop-in for onnxruntime's InferenceSession that is right on both byte orders."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from endian.core.errors import UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import Array
from endian.models.installed_runtime import CPU, is_runtime_error, load_runtime, optimizer_damages
from endian.models.runtime.session import options as session_options
from endian.models.runtime.session.model import ModelForm, ModelSource, SessionModel
from endian.models.runtime.session.values import (
    NodeArg,
    bf16_input,
    bf16_output,
    detached,
    plain_input,
)
from endian.serialization.files.external import StrPath

Providers = Sequence[str | tuple[str, dict[Any, Any]]]

# Azure's provider, which PyPI's build lists, has no kernels of its own.
_ON_THE_CPU = {CPU, "AzureExecutionProvider"}
# This optimizer drops `x + 0`, and so turns the 0.0 of `-0.0 + 0` into -0.0.
_INEXACT_OPTIMIZERS = {"NoopElimination"}
# These take the runtime's own buffers, which we cannot convert.
_RAW_METHODS = {
    "io_binding",
    "run_with_iobinding",
    "run_with_ort_values",
    "run_with_ortvaluevector",
}


class Session:
    """Runs an `.onnx` or `.ort` model, given as a path, bytes or a ModelProto.

    Unlike the bare runtime, it takes arrays of either byte order, takes and returns bfloat16,
    runs bfloat16 operators that have no kernel, and reads sparse tensors correctly on s390x.
    Methods that are not defined here are those of the InferenceSession inside.

    `base_dir` is where external data lies, if not beside the model. Turning `round_results` off
    makes bfloat16 models faster, by keeping intermediate results in float32.
    """

    def __init__(
        self,
        path_or_model: ModelSource,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        base_dir: StrPath | None = None,
        round_results: bool = True,
        limits: Limits = DEFAULT_LIMITS,
        **runtime_options: Any,
    ) -> None:
        load_runtime()
        base_dir = base_dir or session_options.data_folder(sess_options)
        self._model = SessionModel(path_or_model, base_dir, limits)
        self._bf16 = self._model.bf16_types
        self._options, self._runtime_options = sess_options, runtime_options
        self._round_results = round_results
        self.set_providers(providers, provider_options)
        if saving := session_options.saving_asked(sess_options):
            self._model.save(
                saving.path, round_results=round_results, to=saving.to, external=saving.external
            )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Compute the outputs that are named, or all of them."""
        feeds, copies = self._feeds(input_feed)
        return self._results(
            output_names, self._session.run(output_names, feeds, run_options), copies
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Start a run, and have `callback(results, user_data, error)` called when it ends."""
        feeds, copies = self._feeds(input_feed)

        def finished(results: list[Any], data: Any, error: str) -> None:
            callback(
                results if error else self._results(output_names, results, copies), data, error
            )

        self._session.run_async(output_names, feeds, finished, user_data, run_options)

    def get_inputs(self) -> list[Any]:
        return self._described(self._session.get_inputs())

    def get_outputs(self) -> list[Any]:
        return self._described(self._session.get_outputs())

    def get_overridable_initializers(self) -> list[Any]:
        return self._described(self._session.get_overridable_initializers())

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Load the model again, for other providers."""
        session_options.check_options(self._options, has_bf16=self._model.has_bf16)
        names = {each if isinstance(each, str) else each[0] for each in providers or ()}
        # The CPU has kernels for little but moving bfloat16, and its Cast from double rounds twice.
        try_kernels = not names <= _ON_THE_CPU
        failures = []
        with ExitStack() as cleanup:
            for form in self._model.forms(
                cleanup, round_results=self._round_results, try_kernels=try_kernels
            ):
                try:
                    self._session = self._open(form, providers, provider_options)
                except Exception as error:
                    if not is_runtime_error(error):
                        raise
                    failures.append(error)
                else:
                    return
        raise failures[-1]

    def save(self, path: StrPath) -> list[Path]:
        """Write the model densified and lowered, with its interface as it was.

        The suffix `.ort` chooses that format. Returns the files written.
        """
        return self._model.save(path, round_results=self._round_results, to=None, external=None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        method = getattr(self._session, name)
        if name not in _RAW_METHODS or not self._bf16:
            return method

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise UnsupportedError(f"{name} cannot carry bfloat16 inputs or outputs: use run")

        return refuse

    def _open(
        self,
        form: ModelForm,
        providers: Providers | None,
        provider_options: Sequence[dict[Any, Any]] | None,
    ) -> Any:
        options = dict(self._runtime_options)
        if self._model.has_bf16:
            disabled = options.get("disabled_optimizers") or ()
            options["disabled_optimizers"] = {*disabled, *_INEXACT_OPTIMIZERS}
        runtime, optimize = load_runtime(), not optimizer_damages(self._model.types)
        settings = self._options or (None if optimize else runtime.SessionOptions())
        with session_options.adjusted(settings, form.format, optimize=optimize) as altered:
            session = runtime.InferenceSession(
                form.content, settings, providers, provider_options, **options
            )
        # Falling back to another provider loads the model again, without us.
        if altered or form.is_temporary:
            session.disable_fallback()
        return session

    def _feeds(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Any], list[Array]]:
        """Return the values for the runtime, and those of their arrays that we made."""
        bf16 = self._bf16
        copies: list[Array] = []
        converted = {
            name: bf16_input(name, value, bf16[name], copies)
            if name in bf16
            else plain_input(value, copies)
            for name, value in feeds.items()
        }
        return converted, copies

    def _results(
        self, names: Sequence[str] | None, results: list[Any], copies: list[Array]
    ) -> list[Any]:
        if not self._bf16 and not copies:
            return results
        names = names or [output.name for output in self._session.get_outputs()]
        return [
            bf16_output(value) if name in self._bf16 else detached(value, copies)
            for name, value in zip(names, results, strict=True)
        ]

    def _described(self, arguments: Sequence[Any]) -> list[Any]:
        return [
            NodeArg(each.name, self._bf16[each.name], each.shape)
            if each.name in self._bf16
            else each
            for each in arguments
        ]
