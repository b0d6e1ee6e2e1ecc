"""What a status means: an answer, a fault to count, a reason to wait, or a reason to stop."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import quote_plus

from evalhub.outbound.client import (
    BadReply,
    Blocked,
    CallFailed,
    Client,
    LostConnection,
    ProviderFault,
    Request,
    Response,
)
from evalhub.outbound.endpoints import Endpoint, OAuth, Secrets
from evalhub.outbound.hiding import hide_secrets
from evalhub.outbound.oauth import Token, basic_credentials, read_token, token_request, without_tokens
from evalhub.text import as_text, load_json, shorten

TOKEN_RETRIES = 2
# Mostly a wrong key or URL, but also how a firewall or an agent turns down one task.
DENIALS = (403, 404)

_SETUP_FAULTS = {
    401: "Check the key, and the header that it goes in.",
    402: "Check the account's billing.",
    403: "Check the key and what it may do.",
    404: "Check the URL and, for a model, its name.",
    405: "Check the URL: it must take a POST.",
    407: "The proxy wants a user name and password: put them in HTTP_PROXY.",
}
_SPENT_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "_spend_limit_exceeded",
    "_spend_limit_reached",
    "organization_usage_limit_exceeded",
    "You have reached your specified",
    "credit balance is too low",
)
# Some providers answer 400 where others have 401 and 404.
_WRONG_KEY = ("API key not valid", "API_KEY_INVALID")
_WRONG_MODEL = ("model_not_found", "is not a valid model ID")


class Halted(Exception):
    """The work was stopped while a call waited for its turn."""


class Pace:
    """When calls may go out. This one serves single calls that a person waits for."""

    async def wait_for_turn(self) -> None:
        pass

    def slow_down(self, seconds: float, cause: str) -> None:
        raise Blocked(f"{cause} It is limiting the rate; try again in a moment.")


@dataclass
class Exchange:
    """A call as a person may see it, without its secrets."""

    request: Request
    response: Response | None = None
    notes: list[str] = field(default_factory=list)  # What was learnt from it.


@dataclass
class Caller:
    """Makes one party's calls in one trial."""

    client: Client
    secrets: Secrets
    pace: Pace = field(default_factory=Pace)
    log: list[Exchange] | None = None
    retries: int = 0
    spent: float = 0  # What the trial's turns are known to have cost, even if they left no record.
    traceparent: str = ""
    counts_denials: bool = False  # As bad replies, and not as faults in the set-up.
    derived: dict[str, str] = field(default_factory=dict)  # Tokens and encoded secrets, with their names.

    async def post(
        self, endpoint: Endpoint, request: Request, provider_retries: int | None = None
    ) -> Response:
        """A successful response, or a CallFailed.

        Only a model provider's faults are tried again. Repeating a call to the team's own service would
        hide its unreliability and repeat its side effects.
        """
        faults = throttles = 0
        if self.traceparent:
            request = replace(request, headers={"traceparent": self.traceparent, **request.headers})
        while True:
            await self.pace.wait_for_turn()
            try:
                response = await self.send(endpoint, request)
                if 200 <= response.status < 300:
                    return response
                failure = BadReply(_describe(response))
                failure.seconds, failure.status = response.seconds, response.status
                if self.counts_denials and response.status in DENIALS:
                    raise failure
                _stop_if_set_up_wrong(response, endpoint, is_provider=provider_retries is not None)
                wait, told = _retry_after(response), response.headers.get("x-should-retry")
                if response.status == 429 and told != "false":
                    self.pace.slow_down(_backoff(throttles) if wait is None else wait, str(failure))
                    throttles += 1
                    continue
                passing = told == "true" if told else response.status in (408, 409) or response.status >= 500
            except LostConnection as lost:
                failure, wait, passing = lost, None, True
            if not provider_retries or not passing:
                raise failure
            if faults == provider_retries:
                raise ProviderFault(
                    f"The model provider failed {faults + 1} times in a row. {failure}"
                ) from failure
            if wait is None:
                await asyncio.sleep(_backoff(faults))
            else:
                self.pace.slow_down(wait, str(failure))
            faults += 1
            self.retries += 1

    async def wait_to_retry(self, earlier: int) -> None:
        """After a provider's fault that its status did not show."""
        await asyncio.sleep(_backoff(earlier))
        self.retries += 1

    async def send(self, endpoint: Endpoint, request: Request) -> Response:
        """One try, with the endpoint's credentials. A relay makes it elsewhere."""
        return await (self._send_with_token if endpoint.oauth else self._send)(endpoint, request)

    def note(self, finding: str) -> None:
        """Tell a person who is watching what the last call showed."""
        if self.log:
            self.log[-1].notes.append(finding)

    def without_secrets(self, text: str) -> str:
        return hide_secrets(text, self.derived | {secret: ref.name for ref, secret in self.secrets.items()})

    async def _send(self, endpoint: Endpoint, request: Request, token: Token | None = None) -> Response:
        headers = {**request.headers, **endpoint.headers_with(self.secrets)}
        exchange = Exchange(request)
        if self.log is not None:
            shown = {**request.headers, **endpoint.headers_with(endpoint.secret_names())}
            shown |= {"Authorization": "Bearer ‹token›"} if token else {}
            exchange.request = replace(request, headers=shown, ca=endpoint.ca)
            self.log.append(exchange)
        if token:
            headers["Authorization"] = f"Bearer {token.text}"
        response = await self.client.post(replace(request, headers=headers, ca=endpoint.ca), endpoint.timeout)
        exchange.response = replace(response, text=self.without_secrets(response.text))
        return exchange.response

    async def _send_with_token(self, endpoint: Endpoint, request: Request) -> Response:
        """A refused call did nothing, so it is safe to make once more with a new token."""
        oauth = endpoint.oauth
        assert oauth
        key = (*oauth.__dict__.values(), self.secrets[oauth.secret_ref()], endpoint.ca)
        for _ in range(2):
            token = await self.client.shared.get(key, partial(self._fetch_token, oauth, endpoint))
            self.derived[token.text] = "token"
            response = await self._send(endpoint, request, token)
            if response.status not in (401, 403):
                break
            self.client.shared.discard(key, token)
        return response

    async def _fetch_token(self, oauth: OAuth, endpoint: Endpoint) -> tuple[Token, float]:
        """Raises Blocked, whatever went wrong: the token server's faults are not the agent's."""
        faults = 0
        while True:
            try:
                token = await self._ask_for_token(oauth, endpoint)
            except CallFailed as cause:
                passing = isinstance(cause, LostConnection) or cause.status in (429, 500, 502, 503, 504)
                if not passing or faults == TOKEN_RETRIES:
                    raise Blocked(
                        f"No token came from {oauth.url}. {cause} {_token_advice(cause)}".strip()
                    ) from None
                await asyncio.sleep(_backoff(faults))
                faults += 1
            else:
                self.note(f"The token is good for {token.seconds:g} s.")
                return token, token.seconds_in_use

    async def _ask_for_token(self, oauth: OAuth, endpoint: Endpoint) -> Token:
        secret = self.secrets[oauth.secret_ref()]
        self.derived |= dict.fromkeys([basic_credentials(oauth, secret), quote_plus(secret)], oauth.secret)
        shown = token_request(oauth, "", endpoint.ca)
        if oauth.send == "basic":
            shown = replace(shown, headers={**shown.headers, "Authorization": f"Basic ‹{oauth.secret}›"})
        else:
            shown = replace(shown, body=f"{shown.body}‹{oauth.secret}›")
        exchange = Exchange(shown)
        if self.log is not None:
            self.log.append(exchange)
        response = await self.client.post(token_request(oauth, secret, endpoint.ca), endpoint.timeout)
        text = self.without_secrets(response.text)
        if response.status == 200:
            exchange.response = replace(response, text=without_tokens(text))
            if token := read_token(response.text):
                return token
            raise BadReply(f"Its reply has no access_token: {shorten(exchange.response.text, 300)}.")
        exchange.response = replace(response, text=without_tokens(text) if response.status < 300 else text)
        failure = BadReply(_describe(exchange.response))
        failure.status = response.status
        raise failure


def _token_advice(cause: CallFailed) -> str:
    if isinstance(cause, Blocked):
        return ""
    if "invalid_scope" in str(cause):
        return "Check the scope."
    if cause.status in (400, 401, 403):
        return "Check the client ID and secret; some servers take the secret only as Basic authentication."
    return "Check the token URL, and that its server is up."


def read_json(response: Response) -> Any:
    try:
        return load_json(response.text)
    except ValueError as error:
        raise BadReply(
            f"The reply is not JSON ({error}): {shorten(response.text, 200) or 'it is empty'}"
        ) from None


def _describe(response: Response) -> str:
    said: Any = response.text
    with suppress(ValueError, LookupError, TypeError):
        reply = load_json(said)
        said = reply["error"]
        if "error_description" in reply:
            said = f"{said}: {reply['error_description']}"
        said = said["message"]
    said = shorten(as_text(said), 300)
    return f"It answered {response.status}: “{said}”." if said else f"It answered {response.status}."


def _stop_if_set_up_wrong(response: Response, endpoint: Endpoint, is_provider: bool) -> None:
    advice = _SETUP_FAULTS.get(response.status)
    if 300 <= response.status < 400:
        advice = "Redirects are not followed; use the address that it leads to."
    elif endpoint.oauth and response.status in (401, 403):
        advice = "A new token was refused too. Check the scope and the audience, and what the client may do."
    elif (
        is_provider and response.status in (400, 429) and any(sign in response.text for sign in _SPENT_QUOTA)
    ):
        advice = "The account's quota is spent."
    elif is_provider and any(sign in response.text for sign in _WRONG_KEY):
        advice = _SETUP_FAULTS[401]
    elif is_provider and any(sign in response.text for sign in _WRONG_MODEL):
        advice = "Check the model's name."
    elif is_provider and response.headers.get("x-should-retry") == "true":
        advice = None
    if advice:
        blocked = Blocked(f"{_describe(response)} {advice}")
        blocked.status = response.status
        raise blocked


def _retry_after(response: Response) -> float | None:
    for name, unit in [("retry-after-ms", 0.001), ("retry-after", 1)]:
        given = response.headers.get(name, "")
        with suppress(ValueError):
            return max(0.05, float(given) * unit)
        with suppress(ValueError, OverflowError):
            return max(0.05, parsedate_to_datetime(given).timestamp() - time.time())
    return None


def _backoff(earlier: int) -> float:
    return 0.5 * 2 ** min(earlier, 4) * random.uniform(0.75, 1)
