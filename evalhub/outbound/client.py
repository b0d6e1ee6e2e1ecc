"""The one HTTP client. Every connection passes the guard, and no redirect is followed."""

import asyncio
import errno
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Self
from urllib.request import getproxies_environment

import aiohttp
from yarl import URL

from evalhub.outbound.endpoints import origin_of
from evalhub.outbound.guard import Network, why_refused
from evalhub.outbound.network import proxy_for, trusting, why_no_connection
from evalhub.outbound.shared import Shared
from evalhub.text import dump_json

MAX_REPLY_BYTES = 32 * 2**20
TOO_LARGE = f"The reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MB."
CONNECT_SECONDS = 30
LOOK_UP_SECONDS = 10  # How long the check of a proxy's target stands.


class CallFailed(Exception):
    """The message says what happened, and holds no secret."""

    seconds = 0.0  # How long the other side took to fail.
    status: int | None = None  # What it answered, if it did.


class Blocked(CallFailed):
    """No call can work until a person mends something, so nothing is held against the agent."""


class BadReply(CallFailed):
    """The other side crashed, timed out or sent something unreadable."""


class LostConnection(BadReply):
    pass


class ProviderFault(CallFailed):
    """A model provider kept failing, which says nothing about the agent."""


@dataclass(frozen=True)
class Request:
    url: str
    headers: Mapping[str, str]
    body: Any  # Sent as JSON, unless it is text.
    method: str = "POST"
    ca: str | None = None  # More certificates to trust.
    purpose: str = "Send the message"  # Names the step in the connection test.


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str
    seconds: float
    by_proxy: bool = False


class Client:
    def __init__(self, allowed_networks: Sequence[Network]) -> None:
        self.allowed_networks = allowed_networks
        self.shared = Shared()
        self._proxy_for = (
            lru_cache(1000)(proxy_for) if getproxies_environment().keys() & {"http", "https"} else None
        )

    async def __aenter__(self) -> Self:
        self._direct = _session(self._guarded_socket)
        self._proxied = _session(None)  # Connects only to the proxy, which whoever runs EvalHub chose.
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._direct.close()
        await self._proxied.close()

    def _guarded_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        """Checks the address being connected to, so that no name can resolve to another one later."""
        family, kind, protocol, _, (host, *_) = address
        if reason := why_refused(str(host), self.allowed_networks):
            raise OSError(errno.EACCES, reason)
        return socket.socket(family, kind, protocol)

    async def _look_up(self, url: URL) -> tuple[str | None, float]:
        """Why a proxy may not be sent there. Behind one, outside names often resolve for the proxy alone."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                url.raw_host, url.port, type=socket.SOCK_STREAM
            )
        except socket.gaierror:
            found = []
        reasons = (why_refused(str(address[4][0]), self.allowed_networks) for address in found)
        return next(filter(None, reasons), None), LOOK_UP_SECONDS

    async def post(self, request: Request, seconds: float) -> Response:
        proxy = self._proxy_for(origin_of(request.url)) if self._proxy_for else None
        if proxy:
            url = URL(request.url).origin()
            if reason := await self.shared.get(url, partial(self._look_up, url)):
                raise Blocked(f"Could not connect to {url}: {reason}.")
        body = request.body if isinstance(request.body, str) else dump_json(request.body)
        # Before the clock starts: loading certificates is slow the first time.
        tls: Any = trusting(request.ca) if request.ca else True
        started = time.monotonic()
        failure: CallFailed
        try:
            async with (self._proxied if proxy else self._direct).request(
                request.method,
                request.url,
                headers=request.headers,
                data=None if request.method == "GET" else body.encode(),
                proxy=proxy,
                ssl=tls,
                allow_redirects=False,
                # Connecting gives up first, so that nobody listening is told from a slow agent.
                timeout=aiohttp.ClientTimeout(
                    total=seconds, connect=min(CONNECT_SECONDS, seconds * 0.9), ceil_threshold=float("inf")
                ),
            ) as response:
                text = await _read(response)
                return Response(
                    response.status, response.headers, text, time.monotonic() - started, bool(proxy)
                )
        except (
            aiohttp.ClientConnectorError,
            aiohttp.ConnectionTimeoutError,
            aiohttp.InvalidURL,
            aiohttp.ClientHttpProxyError,
        ) as error:
            way = " through the proxy" if proxy else ""
            failure = Blocked(
                f"Could not connect to {origin_of(request.url)}{way}: {why_no_connection(error)}."
            )
        except TimeoutError:
            failure = BadReply(f"No reply within the timeout of {seconds:g} s.")
        except aiohttp.ClientError as error:
            failure = LostConnection(
                f"The connection broke before the reply was whole ({type(error).__name__})."
            )
            if "ALERT_CERTIFICATE_REQUIRED" in str(error):  # TLS 1.3 says so only after the handshake.
                failure = Blocked(
                    f"Could not connect to {origin_of(request.url)}: TLS failed, because it wants a client "
                    "certificate, which EvalHub cannot send. Put a gateway that holds one in front of it."
                )
        failure.seconds = time.monotonic() - started
        raise failure


def _session(socket_factory: aiohttp.SocketFactoryType | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Idle connections are dropped before a server would, else its closing one could look like a crash.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1, socket_factory=socket_factory),
        cookie_jar=aiohttp.DummyCookieJar(),  # Trials share nothing.
        headers={"User-Agent": "EvalHub", "Content-Type": "application/json"},
    )


async def _read(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise BadReply(TOO_LARGE)
    return body.decode("utf-8-sig", errors="replace")
