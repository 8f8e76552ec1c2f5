"""The client. Over HTTP it needs only the standard library."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy.typing as npt

from endian.core.errors import MalformedError, needs_extra
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import Array
from endian.serialization.kserve.messages import Parameters, Request, text
from endian.serving.client.http_transport import HttpTransport
from endian.serving.client.transport import Call, ServerError, Transport, checked_headers, parse_url

# How servers say "no" to a health check. Any other status, such as 401, is an error.
_NOT_READY = {400, 404, 503, "NOT_FOUND", "UNAVAILABLE", "INVALID_ARGUMENT"}


class Client:
    """A connection to the KServe v2 server at an `http`, `https`, `grpc` or `grpcs` URL.

    `timeout` bounds each whole call, in seconds. `headers` go with every call, as metadata over
    gRPC. `ca_file` holds the certificates to trust instead of the default ones. Threads may share
    one client.
    """

    url: str

    def __init__(
        self,
        url: str,
        *,
        timeout: float | None = 60.0,
        headers: Mapping[str, str] | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.url = url
        self._timeout = _checked_timeout(timeout)
        self._headers = checked_headers(headers or {})
        address = parse_url(url)
        if ca_file is not None and not address.secure:
            raise MalformedError(f"a CA file needs an https:// or grpcs:// URL, not {url}")
        self._transport: Transport
        if address.grpc:
            with needs_extra("serving"):
                from endian.serving.client.grpc_transport import GrpcTransport
            self._transport = GrpcTransport(address, ca_file, limits)
        else:
            self._transport = HttpTransport(address, ca_file, limits)

    def is_live(self, *, timeout: float | None = None) -> bool:
        return self._health("ServerLive", "", "", timeout)

    def is_ready(
        self, model: str | None = None, *, version: str | int = "", timeout: float | None = None
    ) -> bool:
        """Return whether the server, or else its `model`, can take requests."""
        if model is None:
            return self._health("ServerReady", "", "", timeout)
        return self._health("ModelReady", _checked_model(model), str(version), timeout)

    def server_metadata(self, *, timeout: float | None = None) -> dict[str, Any]:
        """Return the server's `name`, `version` and `extensions`."""
        return self._transport.query("ServerMetadata", "", "", self._call(timeout))

    def model_metadata(
        self, model: str, *, version: str | int = "", timeout: float | None = None
    ) -> dict[str, Any]:
        """Return the model's `name`, `versions`, `platform`, `inputs` and `outputs`."""
        call = self._call(timeout)
        return self._transport.query("ModelMetadata", _checked_model(model), str(version), call)

    def model_config(
        self, model: str, *, version: str | int = "", timeout: float | None = None
    ) -> dict[str, Any]:
        """Return Triton's configuration of the model. gRPC gives only a part of it."""
        call = self._call(timeout)
        return self._transport.query("ModelConfig", _checked_model(model), str(version), call)

    def infer(
        self,
        model: str,
        inputs: Mapping[str, npt.ArrayLike],
        *,
        outputs: Sequence[str] | None = None,
        version: str | int = "",
        binary: bool = True,
        id: str = "",
        parameters: Parameters | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Run `model` on arrays of either byte order. The results are native and read-only.

        `binary=False` sends JSON, or typed contents over gRPC, which FP16 and BF16 cannot use.
        """
        request = Request(
            inputs,  # type: ignore[arg-type]  # The encoders take whatever NumPy does.
            outputs=outputs or (),
            model=_checked_model(model),
            version=str(version),
            id=id,
            parameters=parameters or {},
        )
        return dict(self._transport.infer(request, binary, self._call(timeout, headers)).outputs)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _health(self, method: str, model: str, version: str, timeout: float | None) -> bool:
        try:
            answer = self._transport.query(method, model, version, self._call(timeout))
        except ServerError as error:
            if error.status in _NOT_READY:
                return False
            raise
        return all(answer.get(key) is not False for key in ("live", "ready"))

    def _call(self, timeout: float | None, headers: Mapping[str, str] | None = None) -> Call:
        return Call(
            self._headers | checked_headers(headers or {}),
            self._timeout if timeout is None else _checked_timeout(timeout),
        )


def _checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and (math.isnan(timeout) or timeout <= 0):
        raise MalformedError(f"a timeout must be more than 0 seconds, not {timeout}")
    return None if timeout is None or timeout > 1e9 else timeout  # Sockets refuse infinity.


def _checked_model(model: str) -> str:
    if text(model, "the model's name") in ("", ".", ".."):
        raise MalformedError(f"{model!r} is not a model's name")
    return model
