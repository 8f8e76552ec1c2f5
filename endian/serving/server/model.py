"""One version of a served model, which checks its inputs and runs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from time import perf_counter_ns
from typing import Any, TypeAlias

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.shapes import Shape
from endian.core.strings import decode_strings
from endian.core.types import Array, ElementType
from endian.serialization.kserve import Request, Response, tensors
from endian.serialization.kserve.messages import Budget, brief
from endian.serving.server.config import BACKEND, PLATFORM, TensorSpec
from endian.serving.server.statistics import Statistics

# A function that takes the wanted outputs' names and the inputs, and returns those outputs.
Run: TypeAlias = Callable[[list[str], dict[str, Array]], list[Any]]

# Triton's extensions that would change the answer, so that ignoring them would be wrong.
_REFUSED_PARAMETERS = ("classification", "shared_memory_region")


@dataclass(frozen=True)
class Model:
    name: str
    version: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    run: Run
    max_batch_size: int = 0
    statistics: Statistics = field(default_factory=Statistics, init=False, compare=False)

    def metadata(self) -> dict[str, Any]:
        def described(specs: tuple[TensorSpec, ...]) -> list[dict[str, Any]]:
            return [
                {"name": spec.name, "datatype": spec.datatype, "shape": list(self._shape(spec))}
                for spec in specs
            ]

        return {
            "name": self.name,
            "platform": PLATFORM,
            "inputs": described(self.inputs),
            "outputs": described(self.outputs),
        }

    def config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "platform": PLATFORM,
            "backend": BACKEND,
            "max_batch_size": self.max_batch_size,
            "input": [spec.as_config() | {"optional": spec.optional} for spec in self.inputs],
            "output": [spec.as_config() for spec in self.outputs],
        }

    def infer(self, request: Request) -> Response:
        start = perf_counter_ns()
        try:
            return self._infer(request, start)
        except Exception:
            self.statistics.failed(perf_counter_ns() - start)
            raise

    def _infer(self, request: Request, start: int) -> Response:
        for parameters in (*request.input_parameters.values(), *request.output_parameters.values()):
            if refused := [key for key in _REFUSED_PARAMETERS if parameters.get(key)]:
                raise UnsupportedError(f"the parameter {refused[0]!r} is not supported")
        feeds = self._feeds(request.inputs)
        named = [self._spec(self.outputs, name, "output") for name in request.outputs]
        wanted = named or self.outputs
        fed = perf_counter_ns()
        results = self.run([spec.name for spec in wanted], feeds)
        ran = perf_counter_ns()
        outputs = {
            spec.name: self._result(spec, array)
            for spec, array in zip(wanted, results, strict=True)
        }
        batch_size = max(map(len, feeds.values()), default=1) if self.max_batch_size else 1
        self.statistics.succeeded(batch_size, fed - start, ran - fed, perf_counter_ns() - ran)
        return Response(outputs, model=self.name, version=self.version, id=request.id)

    def bare_request(self, body: memoryview, budget: Budget) -> Request:
        """Return the request that a body with no JSON stands for: one input, and binary outputs."""
        if len(self.inputs) != 1:
            raise MalformedError(
                f"a body without JSON is one input, but {self.name!r} takes {len(self.inputs)}"
            )
        (spec,) = self.inputs
        shape = (1, *spec.dims) if self.max_batch_size else spec.dims
        with located(f"input {spec.name!r}"):
            if shape.count(-1) > 1 or (spec.datatype == "BYTES" and set(shape) - {1}):
                raise MalformedError(f"a body without JSON cannot fill the shape {list(shape)}")
            if spec.datatype == "BYTES":
                array = tensors.from_items([bytes(body)], shape)
            else:
                step = tensors.DATATYPES[spec.datatype].nbytes(abs(prod(shape))) or 1
                shape = tuple(-(-len(body) // step) if dim == -1 else dim for dim in shape)
                array = tensors.from_raw(body, spec.datatype, shape, budget)
        return Request({spec.name: array}, parameters={"binary_data_output": True})

    def _feeds(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        feeds = {}
        for name, array in inputs.items():
            spec = self._spec(self.inputs, name, "input")
            with located(f"input {name!r}"):
                feeds[name] = self._feed(spec, array)
        if missing := [s.name for s in self.inputs if s.name not in inputs and not s.optional]:
            raise MalformedError(f"the model {self.name!r} also needs the inputs {missing}")
        if self.max_batch_size and len(sizes := {len(array) for array in inputs.values()}) > 1:
            raise MalformedError(f"the inputs differ in batch size: {sorted(sizes)}")
        return feeds

    def _feed(self, spec: TensorSpec, array: Array) -> Array:
        datatype, expected = tensors.datatype_of(ElementType.of(array.dtype)), self._shape(spec)
        if datatype != spec.datatype:
            raise MalformedError(f"the datatype is {datatype}, but the model takes {spec.datatype}")
        if not (fits(array.shape, expected) or (spec.any_rank and array.ndim)):
            raise MalformedError(
                f"the shape is {list(array.shape)}, but the model takes {list(expected)}"
            )
        if self.max_batch_size and len(array) > self.max_batch_size:
            raise MalformedError(
                f"the batch size is {len(array):,}, over max_batch_size ({self.max_batch_size})"
            )
        if datatype == "BYTES":  # ONNX's strings are text.
            array = decode_strings(array.reshape(-1).tolist(), array.shape)
        elif not array.flags.aligned:  # The data follows JSON, but kernels assume alignment.
            array = array.copy()
        return array if spec.reshape is None else self._reshaped(array, spec.dims, spec.reshape)

    def _result(self, spec: TensorSpec, array: Array) -> Array:
        if spec.reshape is None:
            return array
        if not fits(array.shape, (-1, *spec.reshape) if self.max_batch_size else spec.reshape):
            raise MalformedError(
                f"output {spec.name!r} has the shape {list(array.shape)}, "
                f"which is not its reshape {list(spec.reshape)}"
            )
        return self._reshaped(array, spec.reshape, spec.dims)

    def _reshaped(self, array: Array, source: Shape, target: Shape) -> Array:
        if self.max_batch_size:
            source, target = (-1, *source), (-1, *target)
        sizes = iter(size for size, dim in zip(array.shape, source, strict=True) if dim == -1)
        return array.reshape([next(sizes) if dim == -1 else dim for dim in target])

    def _shape(self, spec: TensorSpec) -> Shape:
        return (-1, *spec.dims) if self.max_batch_size else spec.dims

    def _spec(self, specs: tuple[TensorSpec, ...], name: str, role: str) -> TensorSpec:
        for spec in specs:
            if spec.name == name:
                return spec
        raise MalformedError(
            f"the model {self.name!r} has no {role} {brief(name)}, "
            f"only {[spec.name for spec in specs]}"
        )


def fits(shape: Shape, pattern: Shape) -> bool:
    """Return whether `shape` matches `pattern`. On either side, -1 is any size."""
    return len(shape) == len(pattern) and all(
        found == wanted or -1 in (found, wanted)
        for found, wanted in zip(shape, pattern, strict=True)
    )
