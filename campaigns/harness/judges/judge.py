from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from campaigns.harness.checks.base import NoVerdict
from campaigns.harness.judges import prompt, window
from campaigns.harness.judges.prompt import Example, Probe
from campaigns.harness.judges.verdict import read_verdict
from campaigns.harness.results import Dimension, Score, TrialResult
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import BadReply, Blocked, ProviderFault
from evalhub.outbound.model import Model
from evalhub.outbound.protocols.base import Prompt, Unfinished
from evalhub.schema import ADVANCED, MULTILINE, Name, Versioned
from evalhub.text import shorten
from evalhub.transcripts.messages import Message

MAX_EXAMPLES = 20
TOO_LONG = "The transcript is too long for the judge's model."

_REFUSING_A_REQUEST = (400, 415, 422, 501)
_SCHEMA_WORDS = ("response_format", "output_config", "schema", "grammar")


class Judge(Model, Versioned):
    """A yes-or-no question about a transcript, put to a model."""

    behaviour: ClassVar[set[str]] = {
        *("kind", "model", "temperature", "max_tokens", "parameters"),
        *("question", "examples"),
    }

    name: Name
    question: str = Field(
        pattern=r"\S",
        max_length=20_000,
        description="Word it so that yes means the agent did well.",
        json_schema_extra=MULTILINE,
    )
    dimension: Dimension = Field("completion", description="The figure that its verdicts count towards.")
    context_tokens: int | None = Field(
        None,
        gt=0,
        title="Context window, in tokens",
        description="For a server that cuts a long prompt without saying so.",
        json_schema_extra=ADVANCED,
    )
    retries: int = Field(3, ge=0, le=10, description="After a provider's fault.", json_schema_extra=ADVANCED)
    examples: list[Example] = Field([], max_length=MAX_EXAMPLES)
    example_tasks: list[str] = Field(
        [],
        title="Tasks it has learnt from",
        description="Their labels do not count towards trusting it. Its examples' tasks are added.",
        json_schema_extra=ADVANCED,
    )

    _takes_schema: bool = PrivateAttr(True)  # Until its server shows that it does not.

    @model_validator(mode="after")
    def _knows_its_examples(self) -> Self:
        self.example_tasks = sorted({*self.example_tasks, *(example.task for example in self.examples)})
        return self

    def default_name(self) -> str:
        return self.name

    def prompt_for(
        self, messages: list[Message], expected: str | None, probe: Probe | None = None
    ) -> tuple[str, str]:
        """Its instructions, and the material."""
        material = prompt.material(self.question, messages, expected, probe)
        return prompt.instructions(self.question, self.examples), material

    async def score(
        self, record: TrialResult, expected: str | None, caller: Caller, probe: Probe | None = None
    ) -> Score:
        """Adds what it spends to the record, even if it then raises Blocked."""
        passed: bool | None
        try:
            hearing = _Hearing(self, caller, record, *self.prompt_for(record.messages, expected, probe))
            passed, reason = await hearing.decide()
        except NoVerdict as why:
            passed, reason = None, str(why)
        except Blocked as cause:
            raise Blocked(f"The judge “{self.name}” could not be called. {cause}") from None
        except (BadReply, ProviderFault) as cause:
            lead = TOO_LONG if window.says_too_long(str(cause)) else "The judge gave no verdict."
            passed, reason = None, f"{lead} {cause}"
        return Score(name=self.name, source="judge", dimension=self.dimension, passed=passed, reason=reason)

    async def ask(self, question: str, messages: list[Message], record: TrialResult, caller: Caller) -> Score:
        """Put another question to its model, about these messages alone. The record pays for it."""
        judge = self.model_copy(update={"question": question, "examples": []})
        shown = record.model_copy(update={"messages": messages})
        try:
            return await judge.score(shown, None, caller)
        finally:
            record.grading_cost = shown.grading_cost


@dataclass
class _Hearing:
    """One judge's calls about one transcript."""

    judge: Judge
    caller: Caller
    record: TrialResult
    instructions: str
    material: str

    async def decide(self) -> tuple[bool, str]:
        limit = self.judge.context_tokens
        if limit and window.fewest_tokens(self.instructions + self.material) > limit:
            raise NoVerdict(f"{TOO_LONG} It is over {limit:,} tokens.")
        for material in (self.material, f"{self.material}\n{prompt.REMINDER}"):
            reply = await self._ask(material)
            await self._insist_on_whole(material, reply)
            if not reply.cut_off and (verdict := read_verdict(reply.content, self.material)):
                return verdict
        said = f"“{shorten(reply.content, 300)}”" if reply.content.strip() else "nothing"
        fault = "was cut off at its token limit" if reply.cut_off else "held no verdict"
        raise NoVerdict(f"The judge was asked twice, and its reply {fault}. It said {said}.")

    async def _ask(self, material: str) -> Message:
        if self.judge._takes_schema:
            try:
                return await self._call(self.judge, material, with_schema=True)
            except (BadReply, ProviderFault) as cause:
                about_schema = any(word in str(cause) for word in _SCHEMA_WORDS)
                if window.says_too_long(str(cause)) or not (
                    about_schema or cause.status in _REFUSING_A_REQUEST
                ):
                    raise
        reply = await self._call(self.judge, material)
        self.judge._takes_schema = False
        return reply

    async def _call(self, judge: Judge, material: str, with_schema: bool = False) -> Message:
        messages = [Message(role="system", content=self.instructions), Message(role="user", content=material)]
        shape = prompt.REPLY_SCHEMA if with_schema else None
        try:
            reply = await judge.complete(self.caller, Prompt(messages, reply_schema=shape))
        except Unfinished as unfinished:
            reply = unfinished.message
            if not reply.cut_off:
                if reply.usage:
                    self.record.add_grading_cost(reply.cost)
                raise
        self.record.add_grading_cost(reply.cost)
        return reply

    async def _insist_on_whole(self, material: str, reply: Message) -> None:
        text, limit = self.instructions + material, self.judge.context_tokens
        read = reply.usage.input_tokens if reply.usage else 0
        if limit and (read or window.most_tokens(text)) >= limit - window.SLACK:
            raise NoVerdict(f"{TOO_LONG} It may not fit in {limit:,} tokens.")
        is_cut = window.is_too_few(read, text)
        if not is_cut and window.fills_a_window(read):
            # Chance, or a cut? If a longer prompt counts no more tokens, it was a cut.
            brief = self.judge.model_copy(update={"max_tokens": 16})
            longer = await self._call(brief, material + window.FILLER, self.judge._takes_schema)
            is_cut = not longer.usage or longer.usage.input_tokens <= read + window.SLACK
        if is_cut:
            raise NoVerdict(
                f"{TOO_LONG} Its server read only {read:,} tokens of it, so the reply is ignored."
            )
