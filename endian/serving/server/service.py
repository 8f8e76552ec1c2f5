"""The server's answers, whichever protocol asks."""

import logging
from collections.abc import Iterable
from typing import Any

from endian import __version__
from endian.core.errors import EndianError, LimitError, UnsupportedError
from endian.core.limits import Limits
from endian.serialization.kserve.messages import brief
from endian.serving.server.model import Model

LOG = logging.getLogger("endian.serving")

_EXTENSIONS = ["binary_tensor_data", "model_configuration", "model_repository", "statistics"]


class _NotFoundError(EndianError):
    pass


class Service:
    def __init__(self, models: Iterable[Model], limits: Limits) -> None:
        self.limits = limits
        self.models: dict[str, dict[str, Model]] = {}
        for model in sorted(models, key=lambda model: int(model.version)):
            self.models.setdefault(model.name, {})[model.version] = model

    def model(self, name: str, version: str) -> Model:
        """Return the model called `name`, in its newest version if `version` is empty."""
        if name not in self.models:
            raise _NotFoundError(f"there is no model {brief(name)}, only {list(self.models)}")
        versions = self.models[name]
        if version and version not in versions:
            raise _NotFoundError(
                f"the model {name!r} has no version {brief(version)}, only {list(versions)}"
            )
        return versions[version or next(reversed(versions))]

    def query(self, method: str, name: str, version: str) -> dict[str, Any]:
        """Answer any method but inference. `method` is its name in gRPC."""
        if method == "ServerLive":
            return {"live": True}
        if method == "ServerReady":
            return {"ready": True}
        if method == "ServerMetadata":
            return {"name": "endian", "version": __version__, "extensions": _EXTENSIONS}
        if method == "RepositoryIndex":
            return {"models": [_named(each) | {"state": "READY"} for each in self._chosen("", "")]}
        if method == "ModelStatistics":
            chosen = self._chosen(name, version)
            return {"model_stats": [_named(each) | each.statistics.report() for each in chosen]}
        if method in ("RepositoryModelLoad", "RepositoryModelUnload"):  # As Triton, by default.
            raise UnsupportedError("models are loaded when the server starts, and not on request")
        model = self.model(name, version)
        if method == "ModelReady":
            return {"name": name, "ready": True}
        if method == "ModelConfig":
            return model.config()
        return model.metadata() | {"versions": list(self.models[name])}

    def _chosen(self, name: str, version: str) -> list[Model]:
        """List the models that match. An empty `name` or `version` matches all."""
        if not name:
            return [each for name in sorted(self.models) for each in self.models[name].values()]
        model = self.model(name, version)
        return [model] if version else list(self.models[name].values())


def _named(model: Model) -> dict[str, Any]:
    return {"name": model.name, "version": model.version}


def error_reply(error: Exception) -> tuple[int, str, str]:
    """Return the HTTP status, the gRPC status and the message for a request that failed."""
    if isinstance(error, _NotFoundError):
        return 404, "NOT_FOUND", str(error)
    if isinstance(error, LimitError):
        return 413, "RESOURCE_EXHAUSTED", str(error)
    if isinstance(error, EndianError):
        return 400, "INVALID_ARGUMENT", str(error)
    LOG.error("a request failed", exc_info=error)
    return 500, "INTERNAL", f"{type(error).__name__}: {error}"
