"""The HTTP side of the server: aiohttp, on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import http, web

from endian.core.errors import MalformedError
from endian.serialization.kserve import http_body
from endian.serialization.kserve.http_body import decompressed, json_length
from endian.serialization.kserve.messages import Budget
from endian.serving.server.model import Model
from endian.serving.server.service import LOG, Service, error_reply

_MODEL_PATHS = ("/v2/models/{model:[^/]+}", "/v2/models/{model:[^/]+}/versions/{version:[^/]+}")
_ALL_STATISTICS = "/v2/models/stats"
QUERIES = {
    _ALL_STATISTICS: "ModelStatistics",
    "/v2": "ServerMetadata",
    "/v2/": "ServerMetadata",
    "/v2/health/live": "ServerLive",
    "/v2/health/ready": "ServerReady",
    **dict.fromkeys(_MODEL_PATHS, "ModelMetadata"),
    **{f"{path}/ready": "ModelReady" for path in _MODEL_PATHS},
    **{f"{path}/config": "ModelConfig" for path in _MODEL_PATHS},
    **{f"{path}/stats": "ModelStatistics" for path in _MODEL_PATHS},
}
POSTED_QUERIES = {
    "/v2/repository/index": "RepositoryIndex",
    "/v2/repository/models/{model:[^/]+}/load": "RepositoryModelLoad",
    "/v2/repository/models/{model:[^/]+}/unload": "RepositoryModelUnload",
}
INFER_PATHS = [f"{path}/infer" for path in _MODEL_PATHS]
_BROKEN_HTTP = (http.HttpProcessingError, web.RequestPayloadError, ConnectionError)

# aiohttp logs a traceback for each client that does not speak HTTP, after answering it 400.
_AIOHTTP_LOG = LOG.getChild("aiohttp")
_AIOHTTP_LOG.addFilter(lambda record: not _is_about_a_client(record))


class HttpServer:
    def __init__(self, service: Service, listener: socket.socket) -> None:
        self._service = service
        self.port: int = listener.getsockname()[1]
        self._workers = ThreadPoolExecutor(thread_name_prefix="endian-http")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._wait(self._start(listener))

    def stop(self, grace: float) -> None:
        self._wait(self._stop(grace))
        self._workers.shutdown(wait=False, cancel_futures=True)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, job: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def _start(self, listener: socket.socket) -> None:
        app = web.Application(middlewares=[_errors_as_json])
        for path, method in QUERIES.items():
            # If a model is called "stats", this path gives its metadata instead.
            if path != _ALL_STATISTICS or "stats" not in self._service.models:
                app.router.add_get(path, partial(self._query, method))
        for path, method in POSTED_QUERIES.items():
            app.router.add_post(path, partial(self._query, method))
        for path in INFER_PATHS:
            app.router.add_post(path, self._infer)
        # Bodies are decompressed here, within the limit.
        self._runner = web.AppRunner(
            app, access_log=None, logger=_AIOHTTP_LOG, auto_decompress=False
        )
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _stop(self, grace: float) -> None:
        connections = self._runner.server.connections if self._runner.server else []
        transports = [each.transport for each in connections if each.transport]
        with suppress(TimeoutError):
            await asyncio.wait_for(self._runner.cleanup(), grace)
        for transport in transports:  # Disconnect the clients that stalled.
            transport.abort()
        for task in (leftovers := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*leftovers, asyncio.sleep(0), return_exceptions=True)

    async def _query(self, method: str, request: web.Request) -> web.Response:
        answer = self._service.query(method, *_model_of(request))
        return web.json_response(answer["models"] if method == "RepositoryIndex" else answer)

    async def _infer(self, request: web.Request) -> web.Response:
        limits, model = self._service.limits, self._service.model(*_model_of(request))
        limits.check("max_request_bytes", request.content_length or 0, "the body's size")
        body = bytearray()
        try:
            async for piece in request.content.iter_any():
                body += piece
                limits.check("max_request_bytes", len(body), "the body's size so far")
        except _BROKEN_HTTP as error:
            raise MalformedError(f"the body is broken or cut short: {error}") from None
        answer, headers = await self._loop.run_in_executor(
            self._workers, self._answer, model, body, request.headers
        )
        return web.Response(body=answer, headers=headers)

    def _answer(
        self, model: Model, body: bytearray, headers: Mapping[str, str]
    ) -> tuple[bytes, dict[str, str]]:
        limits = self._service.limits
        if json_length(headers) == 0:
            plain = decompressed(body, headers, limits)
            request = model.bare_request(plain, Budget(limits))
        else:
            request = http_body.decode_http_request(body, headers, limits=limits)
        response = model.infer(request)
        binary = [name for name in response.outputs if request.wants_binary(name)]
        return http_body.encode_http(response, binary=binary)


@web.middleware
async def _errors_as_json(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException as error:
        status, message = error.status, f"{error.reason}: {request.method} {request.path}"
    except Exception as error:
        status, _, message = error_reply(error)
    return web.json_response({"error": message}, status=status)


def _model_of(request: web.Request) -> tuple[str, str]:
    return request.match_info.get("model", ""), request.match_info.get("version", "")


def _is_about_a_client(record: logging.LogRecord) -> bool:
    return isinstance(record.exc_info, tuple) and isinstance(record.exc_info[1], _BROKEN_HTTP)
