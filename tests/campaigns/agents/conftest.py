"""A company's way in, on loopback: a proxy, and a TLS gateway with a private CA that hands out tokens."""

import asyncio
import base64
import html
import ssl
from contextlib import suppress

import pytest
import trustme
from aiohttp import web

from tests.running import status

CLIENT_SECRET = "s3cret/+ for-the-client"


class Gateway:
    """Passes calls that bear the newest token on to the service."""

    secret, token_name, outages = CLIENT_SECRET, "access_token", 0

    def __init__(self, service):
        self.service, self.authority = service, trustme.CA()
        self.ca = self.authority.cert_pem.bytes().decode()
        self.asked, self.token, self.refused = [], None, 0
        self.expires_in, self.calls_left, self.calls_a_token = 3600, 0, 10**6

    async def give_token(self, request):
        if self.outages:
            self.outages -= 1
            return status(503)
        form = dict(await request.post())
        self.asked.append(form | {"authorization": request.headers.get("Authorization")})
        await asyncio.sleep(0.02)
        basic = "Basic " + base64.b64encode(b"evalhub:s3cret%2F%2B%20for-the-client").decode()
        if form.get("client_secret") != self.secret and request.headers.get("Authorization") != basic:
            said = f"Bad secret in {await request.text()}"
            return status(401, {"error": "invalid_client", "error_description": said})
        self.token, self.calls_left = f"eyJ-token-{len(self.asked)}-xyz", self.calls_a_token
        return status(200, {self.token_name: self.token, "expires_in": self.expires_in, "id_token": "eyJ-id"})

    async def pass_on(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or not self.calls_left:
            self.refused += 1
            return status(401, {"error": f"expired: {request.headers.get('Authorization')}"})
        self.calls_left -= 1
        return await self.service.handle(request)

    async def start(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert("127.0.0.1").configure_cert(tls)
        app = web.Application()
        app.router.add_post("/token", self.give_token)
        app.router.add_post("/{path:.*}", self.pass_on)
        self.runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.url = f"https://127.0.0.1:{self.runner.addresses[0][1]}"

    def settings(self, **oauth):
        oauth = {"url": f"{self.url}/token", "client_id": "evalhub", "secret": "CLIENT"} | oauth
        return {"url": self.url, "ca": self.ca, "oauth": oauth}


class Proxy:
    """Tunnels to loopback for the user me, whose password is pa55word."""

    def __init__(self):
        self.tunnels = []

    async def tunnel(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if base64.b64encode(b"me:pa55word").decode() not in head:
            writer.write(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        self.tunnels.append(target := head.split()[1])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target.split(":")[1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))

    async def copy(self, reader, writer):
        with suppress(ConnectionError):
            while piece := await reader.read(2**16):
                writer.write(piece)
        writer.close()


@pytest.fixture
def gateway(service, api):
    gateway = Gateway(service)
    service.in_loop(gateway.start())
    api.post("secrets/", {"name": "CLIENT", "value": CLIENT_SECRET, "url": gateway.url})
    yield gateway
    service.in_loop(gateway.runner.cleanup())


@pytest.fixture
def proxy(service, monkeypatch):
    """Name it before `run`: a worker reads the environment as it starts."""
    proxy = Proxy()
    server = service.in_loop(asyncio.start_server(proxy.tunnel, "127.0.0.1", 0))
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pa55word@{proxy.address}")
    yield proxy
    server.get_loop().call_soon_threadsafe(server.close)


@pytest.fixture
def try_out(pages):
    """What “Test connection” shows for the fields of the form."""

    def try_out(typed, query=""):
        typed = {"name": "bot", "output": "output"} | typed
        return html.unescape(pages.post(f"/agents/new/{query}", typed, headers={"HX-Request": "true"}).text)

    return try_out
