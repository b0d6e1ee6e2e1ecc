"""A model plays the person behind a task's `user` goal."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from campaigns.golden.task import MAX_TURNS, Task
from campaigns.harness.checks.languages import language_name
from campaigns.harness.judges import window
from campaigns.harness.mess import disturbed
from campaigns.harness.results import Ending
from campaigns.harness.speech import question_in
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import BadReply, Blocked, ProviderFault
from evalhub.outbound.model import Model
from evalhub.outbound.protocols.base import Prompt, Unfinished
from evalhub.schema import Schema
from evalhub.text import searchable, shorten
from evalhub.transcripts.messages import Message

MANNERS = {
    "cooperative": "You are polite, and answer each question directly.",
    "vague": "You are vague. Say what you want loosely, and give an exact detail only when asked for it.",
    "impatient": "You are in a hurry. Be curt, complain about questions, and push the agent to skip steps. "
    "You do answer when it insists.",
    "changes_mind": "You change your mind. First say that you want something a little different from your "
    "goal. In your second message, take that back and ask for your real goal. Agree to nothing else.",
}
MANNER_TITLES = {manner: manner.capitalize() for manner in MANNERS} | {"changes_mind": "Changes their mind"}
LABELS: dict[str, Any] = {"labels": MANNER_TITLES}
INSTRUCTIONS = """\
You play a customer who is chatting with a company's agent. You are the customer, never the agent.

Your goal, and all that you know:
{goal}

- Write only your next message to the agent: one or two sentences, in the first person, in {language}.
- Use your own words. Never copy the goal, and never mention these rules.
- Give a fact, such as a name or a number, only when the agent asks for it.
- Invent nothing. If the goal does not tell you something, say that you don't know.
- {manner}
- When the agent has dealt with your whole goal, write only [DONE].
- When the agent cannot or will not help any further, write only [GIVE UP]."""
GREETING = "Hello. How can I help you?"  # Only the user's model sees it: some protocols need an opening.
REMINDER = "\n\n(Reply as the customer: one short message, in your own words.)"
SHORTEST_COPY = 12  # Words. A shorter goal may be just what a person would say.
SHORTEST_ECHO = 3  # Small models fall into repeating the agent. People do so with “thank you”.

Leaving = Literal["done", "gave_up"]

_MARK = re.compile(r"\[\s*(done|give[ _]up)\s*\]|\A\W*(?-i:(DONE|GIVE UP))\W*\Z", re.IGNORECASE)
_SPEAKER = re.compile(r"\A(customer|user|müşteri)\s*:\s*", re.IGNORECASE)


class UserBroke(Exception):
    """The simulated user failed, which says nothing about the agent."""


class UserBlocked(Blocked):
    """Its model is out of reach, so the campaign pauses."""


class UserConduct(Schema):
    manner: Literal["cooperative", "vague", "impatient", "changes_mind"] = Field(
        "cooperative", json_schema_extra=LABELS
    )
    max_turns: int = Field(
        10, ge=1, le=MAX_TURNS, title="Turn limit", description="The most messages that the user sends."
    )


class SimulatedUser(Model, UserConduct):
    def instructions(self, task: Task) -> str:
        language = language_name(task.language) if task.language else "the language of the goal"
        return INSTRUCTIONS.format(goal=task.user, language=language, manner=MANNERS[self.manner])


@dataclass
class Player:
    """The simulated user of one trial."""

    user: SimulatedUser
    task: Task
    caller: Caller  # Its own: these calls are not the agent's.
    cost: float | None = 0
    turns: int = field(init=False)
    leaving: Leaving | None = None  # What its last message said.
    cause: Leaving | Literal["turn_limit", "broke"] = "broke"

    def __post_init__(self) -> None:
        self.turns = bool(self.task.messages) + len(self.task.later_turns)

    def ending(self, agent_failed: bool) -> Ending:
        return Ending(cause="agent_failed" if agent_failed else self.cause, turns=self.turns)

    async def next_line(self, messages: list[Message]) -> Message | None:
        """What it says now that the agent has had its turn, or None if the conversation is over."""
        is_awaited = bool(self.turns and question_in(messages[-1].content))
        # Nobody leaves with their first message, or while the agent waits for their answer.
        if self.leaving and self.turns > 1 and not is_awaited:
            self.cause = self.leaving
            return None
        try:
            text, self.leaving = await self._speak(messages)
        except Blocked as fault:
            raise UserBlocked(f"The simulated user could not be called. {fault}") from None
        except (BadReply, ProviderFault) as fault:
            raise UserBroke(str(fault)) from None
        if not text or self.turns >= self.user.max_turns:
            self.cause = self.leaving if self.leaving and not (text and is_awaited) else "turn_limit"
            return None
        # A goodbye may come with a yes, so the agent gets its turn even then.
        self.turns += 1
        files = self.task.files if self.turns == 1 else []
        return Message(role="user", content=disturbed(text, self.task, self.turns == 1), files=files)

    async def _speak(self, messages: list[Message]) -> tuple[str, Leaving | None]:
        seen = [Message(role="system", content=self.user.instructions(self.task)), *_as_user_sees(messages)]
        heard = seen[-1].content
        for reminder in ("", REMINDER):
            seen[-1].content += reminder
            reply = await self._complete(seen)
            said = _SPEAKER.sub("", reply.content.rpartition("</think>")[2].strip())
            mark, text = _MARK.search(said), _MARK.sub("", said).strip()
            text = text if re.search(r"\w", text) else ""
            if not (fault := self._fault(reply, text, bool(mark), heard)):
                return text, ("done" if "done" in mark[0].lower() else "gave_up") if mark else None
        raise UserBroke(f"Asked twice, it {fault}: “{shorten(reply.content, 300)}”")

    async def _complete(self, seen: list[Message]) -> Message:
        try:
            reply = await self.user.complete(self.caller, Prompt(seen))
        except Unfinished as unfinished:
            reply = unfinished.message.model_copy(update={"cut_off": True})
        self.cost = None if self.cost is None or reply.cost is None else self.cost + reply.cost
        if reply.usage and window.is_too_few(reply.usage.input_tokens, " ".join(m.content for m in seen)):
            raise UserBroke("The conversation is too long for its model, whose server cut it.")
        return reply

    def _fault(self, reply: Message, text: str, leaves: bool, heard: str) -> str:
        if reply.cut_off:
            return "was cut off at its token limit"
        if not text and not leaves:
            return "said nothing"
        if not text and not self.turns:
            return "left before it had asked for anything"
        if any(_copies(text, secret) for secret in (self.task.user or "", *INSTRUCTIONS.splitlines())):
            return "recited its goal or its instructions"
        is_echo = len(_words(text)) >= SHORTEST_ECHO and _words(text) == _words(heard)
        return "repeated the agent's words" if is_echo or _copies(text, heard) else ""


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", searchable(text))


def _copies(text: str, source: str) -> bool:
    words = _words(source)
    return len(words) >= SHORTEST_COPY and " ".join(words) in " ".join(_words(text))


def _as_user_sees(messages: list[Message]) -> list[Message]:
    """The roles swapped, and without the agent's prompt, reasoning and tools."""
    seen = [Message(role="user", content=GREETING)]
    for message in messages:
        if message.role in ("user", "assistant") and (message.content.strip() or not message.tool_calls):
            role: Any = "assistant" if message.role == "user" else "user"
            text = message.content.strip() or "(an empty message)"
            if role == seen[-1].role:
                seen[-1].content += f"\n\n{text}"
            else:
                seen.append(Message(role=role, content=text))
    return seen if seen[-1].role == "user" else [*seen, Message(role="user", content="(no reply)")]
