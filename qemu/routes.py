"""How a request reaches its host: through which proxy, and trusting which certificates."""

import ipaddress
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from endian.core.errors import HostError
from endian.qemu.urls import without_password

# A function that returns the proxy for an address, or None to connect directly.
ProxyChoice = Callable[[httpx2.URL], str | None]


class Routes(httpx2.BaseTransport):
    """Chooses a proxy and certificate checks for each request, as httpx2's mounts cannot."""

    def __init__(
        self,
        trusted_hosts: Iterable[str],
        ca_bundle: str | None,
        client_cert: str | None,
        proxy: str | ProxyChoice | None,
    ) -> None:
        self._trusted = {_host_and_port(host) for host in trusted_hosts}
        self._ca_bundle, self._client_cert, self._proxy = ca_bundle, client_cert, proxy
        self._transport = cache(self._new_transport)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if url.scheme == "file":
            raise httpx2.RequestError("refused, as it redirects to a local file")
        proxy = self._proxy(url) if callable(self._proxy) else usual_proxy(url, self._proxy)
        verified = url.scheme == "https" and self._trusted.isdisjoint(
            [(url.host, None), (url.host, url.port or 443)]
        )
        return self._transport(proxy, verified).handle_request(request)

    def _new_transport(self, proxy: str | None, verified: bool) -> httpx2.HTTPTransport:
        context = self._context(verified)
        if not proxy:
            return httpx2.HTTPTransport(verify=context)
        address = proxy if "://" in proxy else f"http://{proxy}"
        secure = self._context(True) if address.startswith("https:") else None
        try:
            return httpx2.HTTPTransport(context, proxy=httpx2.Proxy(address, ssl_context=secure))
        except ImportError:
            problem = "it needs `pip install socksio`"
        except (ValueError, httpx2.InvalidURL):
            problem = "it is not a valid address"
        raise httpx2.RequestError(f"cannot use the proxy {without_password(address)}: {problem}")

    def _context(self, verified: bool) -> ssl.SSLContext:
        context = ssl.create_default_context() if verified else httpx2.create_ssl_context(False)
        try:
            if verified and (path := self._ca_bundle):
                if Path(path).is_dir():
                    context.load_verify_locations(capath=path)
                else:
                    context.load_verify_locations(cafile=path)
            if path := self._client_cert:
                context.load_cert_chain(path)
        except OSError as error:
            reason = f"cannot use the certificate {path}: {error.strerror}"
            raise httpx2.RequestError(reason) from None
        return context


def usual_proxy(url: httpx2.URL, configured: str | None = None) -> str | None:
    """Return `configured` or the variables' proxy, or None for a host in `no_proxy`."""
    variables = getproxies()
    proxy = configured or variables.get(url.scheme) or variables.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    for entry in variables.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    return proxy


def _host_and_port(text: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        return str(ipaddress.ip_address(text)), None
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        return parts.hostname or "", parts.port
    except ValueError:
        raise HostError(f"the trusted host {text!r} is not a host or host:port") from None
