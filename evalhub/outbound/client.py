"""The one HTTP client. Every connection passes the guard, and no redirect is followed."""

import errno
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import aiohttp

from evalhub.outbound.endpoints import origin_of
from evalhub.outbound.guard import Network, why_refused
from evalhub.text import dump_json

MAX_REPLY_BYTES = 32 * 2**20
CONNECT_SECONDS = 30


class CallFailed(Exception):
    """The message says what happened, and holds no secret."""

    seconds = 0.0  # How long the other side took to fail.
    status: int | None = None  # Of its reply, if it sent one.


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
    body: Any


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str
    seconds: float


class Client:
    def __init__(self, allowed_networks: Sequence[Network]) -> None:
        self.allowed_networks = allowed_networks

    async def __aenter__(self) -> Self:
        # Idle connections are dropped before a server would, else its closing one could look like a crash.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1, socket_factory=self._guarded_socket)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),  # Trials share nothing.
            headers={"User-Agent": "EvalHub", "Content-Type": "application/json"},
        )
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._session.close()

    def _guarded_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        """Checks the address being connected to, so that no name can resolve to another one later."""
        family, kind, protocol, _, (host, *_) = address
        if reason := why_refused(str(host), self.allowed_networks):
            raise OSError(errno.EACCES, reason)
        return socket.socket(family, kind, protocol)

    async def post(self, request: Request, seconds: float) -> Response:
        started = time.monotonic()
        failure: CallFailed
        try:
            async with self._session.post(
                request.url,
                headers=request.headers,
                data=dump_json(request.body).encode(),
                allow_redirects=False,
                # Connecting gives up first, so that nobody listening is told from a slow agent.
                timeout=aiohttp.ClientTimeout(
                    total=seconds, connect=min(CONNECT_SECONDS, seconds * 0.9), ceil_threshold=float("inf")
                ),
            ) as response:
                text = await _read(response)
                return Response(response.status, response.headers, text, time.monotonic() - started)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL) as error:
            failure = Blocked(f"Could not connect to {origin_of(request.url)}: {_why_no_connection(error)}.")
        except TimeoutError:
            failure = BadReply(f"No reply within the timeout of {seconds:g} s.")
        except aiohttp.ClientError as error:
            failure = LostConnection(
                f"The connection broke before the reply was whole ({type(error).__name__})."
            )
        failure.seconds = time.monotonic() - started
        raise failure


async def _read(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise BadReply(f"The reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MB.")
    return body.decode("utf-8-sig", errors="replace")


def _why_no_connection(error: aiohttp.ClientError) -> str:
    if not isinstance(error, aiohttp.ClientConnectorError):
        return "it did not answer in time. Check the address, and any firewall on the way"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name was not found. Check its spelling"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"the TLS handshake failed ({error.os_error})"
    if error.errno == errno.ECONNREFUSED:
        return "the connection was refused. Check that it is running, and on that port"
    return error.strerror or str(error.os_error)
