"""What a status means: an answer, a fault to count, a reason to wait, or a reason to stop."""

import asyncio
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import Any

from evalhub.outbound.client import (
    BadReply,
    Blocked,
    Client,
    LostConnection,
    ProviderFault,
    Request,
    Response,
)
from evalhub.outbound.endpoints import Endpoint, Secrets
from evalhub.text import as_text, dump_json, load_json, shorten

# A shorter key is a placeholder such as "none", and hiding that word would change what the agent said.
SHORTEST_HIDDEN_SECRET = 8

_SETUP_FAULTS = {
    401: "Check the key.",
    402: "Check the account's billing.",
    403: "Check the key and what it may do.",
    404: "Check the URL and, for a model, its name.",
    405: "Check the URL: it must take a POST.",
    407: "The proxy wants credentials.",
}
_SPENT_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "_spend_limit_exceeded",
    "_spend_limit_reached",
    "organization_usage_limit_exceeded",
    "You have reached your specified",
)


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


@dataclass
class Caller:
    """Makes one party's calls in one trial."""

    client: Client
    secrets: Secrets
    pace: Pace = field(default_factory=Pace)
    log: list[Exchange] | None = None
    retries: int = 0

    async def post(
        self, endpoint: Endpoint, request: Request, provider_retries: int | None = None
    ) -> Response:
        """A successful response, or a CallFailed.

        Only a model provider's faults are tried again. Repeating a call to the team's own service would
        hide its unreliability and repeat its side effects.
        """
        faults = throttles = 0
        while True:
            await self.pace.wait_for_turn()
            try:
                response = await self._send(endpoint, request)
                if 200 <= response.status < 300:
                    return response
                failure = BadReply(_describe(response))
                failure.seconds, failure.status = response.seconds, response.status
                _stop_if_set_up_wrong(response, is_provider=provider_retries is not None)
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
                raise ProviderFault(f"The model provider failed {faults + 1} times in a row. {failure}")
            if wait is None:
                await asyncio.sleep(_backoff(faults))
            else:
                self.pace.slow_down(wait, str(failure))
            faults += 1
            self.retries += 1

    async def _send(self, endpoint: Endpoint, request: Request) -> Response:
        headers = {**request.headers, **endpoint.headers_with(self.secrets)}
        exchange = Exchange(request)
        if self.log is not None:
            names = {ref: f"‹{ref.name}›" for ref in self.secrets}
            exchange.request = replace(request, headers={**request.headers, **endpoint.headers_with(names)})
            self.log.append(exchange)
        response = await self.client.post(replace(request, headers=headers), endpoint.timeout)
        exchange.response = replace(response, text=self._without_secrets(response.text))
        return exchange.response

    def _without_secrets(self, text: str) -> str:
        for ref, secret in self.secrets.items():
            if len(secret) >= SHORTEST_HIDDEN_SECRET:
                in_json = dump_json(secret)[1:-1]
                for spelling in (secret, in_json, in_json.replace("/", "\\/")):
                    text = text.replace(spelling, f"‹{ref.name}›")
        return text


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
        said = load_json(said)["error"]
        said = said["message"]
    said = shorten(as_text(said), 300)
    return f"It answered {response.status}: “{said}”." if said else f"It answered {response.status}."


def _stop_if_set_up_wrong(response: Response, is_provider: bool) -> None:
    advice = _SETUP_FAULTS.get(response.status)
    if 300 <= response.status < 400:
        advice = "Redirects are not followed; use the address that it leads to."
    elif (
        is_provider and response.status in (400, 429) and any(sign in response.text for sign in _SPENT_QUOTA)
    ):
        advice = "The account's quota is spent."
    elif is_provider and "model_not_found" in response.text:
        advice = "Check the model's name."
    elif is_provider and response.headers.get("x-should-retry") == "true":
        advice = None
    if advice:
        raise Blocked(f"{_describe(response)} {advice}")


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
