from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from evalhub.outbound.calls import Caller, read_json
from evalhub.outbound.client import BadReply, ProviderFault
from evalhub.outbound.prices import list_price, provider_of
from evalhub.outbound.protocols import PROTOCOLS
from evalhub.outbound.protocols.base import BrokeOff, ModelSettings, Prompt, Unfinished
from evalhub.schema import ADVANCED, unknown
from evalhub.text import shorten
from evalhub.transcripts.messages import Message, Usage


def _price_field(title: str) -> Any:
    description = "US dollars per million tokens, in place of the list price."
    return Field(None, ge=0, le=10**5, title=title, description=description, json_schema_extra=ADVANCED)


class Model(ModelSettings):
    """A language model behind any protocol. Agents, judges and simulated users are built on it."""

    kind: str
    retries: int = Field(
        3,
        ge=0,
        le=10,
        description="After a provider's fault. With 0, such a fault counts as the agent's own.",
        json_schema_extra=ADVANCED,
    )
    input_price: float | None = _price_field("Price of input")
    cached_price: float | None = _price_field("Price of cached input")
    output_price: float | None = _price_field("Price of output")

    @field_validator("kind")
    @classmethod
    def _is_a_protocol(cls, kind: str) -> str:
        if kind not in PROTOCOLS:
            raise ValueError(unknown("kind", kind, PROTOCOLS))
        return kind

    @model_validator(mode="after")
    def _has_both_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give the prices of both input and output, or of neither")
        if self.cached_price is not None and self.input_price is None:
            raise ValueError("a price of cached input needs the prices of input and output too")
        return self

    def usual_key_header(self) -> str:
        return PROTOCOLS[self.kind].key_header(self.url)

    def is_priced(self) -> bool:
        return self.input_price is not None or provider_of(self.model, self.url) is not None

    def price(self, usage: Usage) -> float | None:
        if self.input_price is None or self.output_price is None:
            return list_price(self.model, self.url, usage)
        cached = min(usage.cached_tokens, usage.input_tokens)
        return (
            (usage.input_tokens - cached) * self.input_price
            + cached * (self.input_price if self.cached_price is None else self.cached_price)
            + usage.output_tokens * self.output_price
        ) / 1e6

    async def complete(self, caller: Caller, prompt: Prompt) -> Message:
        """The model's next message, with its tokens, cost and time."""
        faults, wasted = 0, 0.0
        while True:
            try:
                return await self._call(caller, prompt, wasted)
            except BrokeOff as fault:
                if faults == self.retries:
                    if not fault.message.usage:  # As with a 5xx, there is no bill.
                        raise (ProviderFault if faults else BadReply)(str(fault)) from None
                    raise (BrokeOff if faults else Unfinished)(str(fault), fault.message) from None
                wasted = fault.message.cost or wasted
            await caller.wait_to_retry(faults)
            faults += 1

    async def _call(self, caller: Caller, prompt: Prompt, wasted: float) -> Message:
        """`wasted` is the cost of the calls that broke off before this one."""
        protocol = PROTOCOLS[self.kind]
        response = await caller.post(self, protocol.write(self, prompt), provider_retries=self.retries)
        try:
            message = protocol.read(read_json(response))
        except Unfinished as unfinished:
            self._add_cost(unfinished.message, response.seconds, wasted)
            raise
        except (LookupError, TypeError, AttributeError, ValueError):
            raise BadReply(
                f"The reply is not in the {self.kind} format: {shorten(response.text, 200)}. "
                "Check the kind and the URL."
            ) from None
        self._add_cost(message, response.seconds, wasted)
        return message

    def _add_cost(self, message: Message, seconds: float, wasted: float) -> None:
        message.seconds = seconds
        # Every call has a prompt, so a usage with no input is one that was not counted.
        cost = self.price(message.usage) if message.usage and message.usage.input_tokens else None
        message.cost = None if cost is None else cost + wasted
