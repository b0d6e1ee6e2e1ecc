import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from yarl import URL

from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.conversation import Conversation
from campaigns.harness.templates import JsonTemplate, Path, find, render
from evalhub.outbound.calls import Caller, read_json
from evalhub.outbound.client import BadReply, Request
from evalhub.schema import ADVANCED, explain
from evalhub.text import as_text, shorten, storable
from evalhub.transcripts.messages import Message, Usage, content_text

WHOLE_REPLY = "@"
_CARRIES_FILES = re.compile(r"\{[{%][^}]*(?<![\w.])(files|content)\b")


class Reported(BaseModel):
    """What an agent may tell about its work, beside its answer."""

    model_config = ConfigDict(allow_inf_nan=False)

    steps: list[Message] | None
    usage: Usage | None
    cost: float | None = Field(ge=0, le=1e6)


class HttpAgent(Agent):
    """Any service that takes JSON."""

    behaviour = {"kind", "request"}

    kind: Literal["http"] = "http"
    request: JsonTemplate | None = Field(
        None,
        title="Request body",
        description="Leave empty to send input, messages and conversation_id. Else JSON that can use "
        "{{ input }}, {{ messages }}, {{ conversation_id }}, {{ language }}, {{ metadata.COLUMN }}, "
        "and for attachments {{ files }} or {{ content }}.",
        examples=['{"question": "{{ input }}"}'],
    )
    output: Path = Field(
        "output",
        title="Where the answer is",
        description="A path in the reply. Test the connection to pick it.",
    )
    steps: Path = Field(
        "messages",
        title="Where the steps are",
        description="A path to the agent's tool calls and their results, as chat messages.",
        json_schema_extra=ADVANCED,
    )

    def default_name(self) -> str:
        return URL(self.url).host or "agent"

    def check_task(self, task: Task) -> None:
        if self.request is not None:
            if task.all_files and not _CARRIES_FILES.search(as_text(self.request)):
                raise ValueError(
                    "it has files, but the request body uses neither {{ files }} nor {{ content }}"
                )
            self._body(Conversation("", task, task.messages))

    def _body(self, conversation: Conversation) -> Any:
        messages, task = conversation.messages, conversation.task
        asked = next((m for m in reversed(messages) if m.role == "user"), Message(role="user"))
        files = [file.as_json() for file in asked.files]
        body = {
            "input": asked.content,
            "messages": [message.as_openai() for message in messages],
            "conversation_id": conversation.id,
        }
        if self.request is None:
            return body | {"files": files} if files else body
        body |= {"files": files, "content": asked.content_with_files()}
        return render(self.request, body | {"language": task.language or "", "metadata": task.metadata})

    async def answer(self, conversation: Conversation, caller: Caller) -> None:
        key = {"Idempotency-Key": f"{conversation.id}-{len(conversation.costs) + 1}"}
        response = await caller.post(self, Request(self.url, key, self._body(conversation)))
        conversation.seconds += response.seconds
        try:
            reply = read_json(response)
        except BadReply:
            if self.output != WHOLE_REPLY:
                raise
            reply = storable(response.text)
        reported = self._reported(reply)
        conversation.charge(reported.usage, reported.cost, 0)
        conversation.has_steps |= reported.steps is not None
        conversation.messages += _after_the_user(reported.steps or [])
        output = find(self.output, reply)
        if output is None:
            raise BadReply(f"The reply has nothing at “{self.output}”: {shorten(as_text(reply), 200)}")
        text, last = content_text(output), conversation.messages[-1]
        if last.role != "assistant" or last.tool_calls or last.content != text:
            last = Message(role="assistant", content=text)
            conversation.messages.append(last)
        if not reported.steps:
            last.usage, last.cost, last.seconds = reported.usage, reported.cost, response.seconds

    def _reported(self, reply: Any) -> Reported:
        found = {"steps": find(self.steps, reply), "usage": find("usage", reply), "cost": find("cost", reply)}
        try:
            return Reported.model_validate(found)
        except ValidationError as error:
            # Another API may use our usual names for something else. That is no fault of the agent's.
            unreadable = {str(problem["loc"][0]) for problem in error.errors()}
            if "steps" in unreadable and self.steps != HttpAgent.model_fields["steps"].default:
                raise BadReply(
                    f"The steps at “{self.steps}” are not chat messages. {explain(error)}"
                ) from None
            return Reported.model_validate(found | dict.fromkeys(unreadable))


def _after_the_user(steps: list[Message]) -> list[Message]:
    """Many agents answer with the whole conversation, of which we have the start."""
    last_user = max((place for place, step in enumerate(steps) if step.role == "user"), default=-1)
    return steps[last_user + 1 :]
