import re
from dataclasses import replace
from typing import Any, Literal, Self
from urllib.parse import urljoin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.agents.streams import Stream, gather_steps, read_events, summary
from campaigns.harness.agents.threads import Thread, headers_with, url_with, without_id
from campaigns.harness.conversation import Conversation
from campaigns.harness.templates import WHOLE_REPLY, JsonTemplate, Path, find, render
from evalhub.outbound.calls import Caller, read_json
from evalhub.outbound.client import BadReply, Request, Response
from evalhub.outbound.endpoints import THREAD_ID, origin_of
from evalhub.schema import ADVANCED, MULTILINE, explain
from evalhub.text import dump_json, shorten, storable
from evalhub.transcripts.dialects import read_every_call, spoken_text
from evalhub.transcripts.messages import Message, Usage, tool_calls

USUAL_STEPS = "messages"
NO_ANSWER = "The reply has nothing at"
_PLACES_GUIDELINES = re.compile(r"\{[{%][^}]*(?<![\w.])guidelines\b")
_CARRIES_FILES = re.compile(r"\{[{%][^}]*(?<![\w.])(files|content|new_messages)\b")


class Reported(BaseModel):
    """What an agent may tell about its spending, beside its answer."""

    model_config = ConfigDict(allow_inf_nan=False)

    usage: Usage | None
    cost: float | None = Field(ge=0, le=1e6)


class HttpAgent(Agent):
    """Any service that takes JSON."""

    behaviour = {"kind", "request", "guidelines"}

    kind: Literal["http"] = "http"
    request: JsonTemplate | None = Field(
        None,
        title="Request body",
        description="JSON, with {{ input }} where the user's message goes. "
        "Leave empty to send input, messages and conversation_id.\n"
        "{{ messages }}: the conversation so far\n"
        "{{ new_messages }}: the part of it that the agent has not seen\n"
        "{{ conversation_id }}: a new id for each try\n"
        "{{ language }}, {{ metadata.COLUMN }}: the task's language and other columns\n"
        "{{ files }}, {{ content }}: attachments, alone or with the text\n"
        "{{ tools_url }}, {{ mcp_url }}: where to call an environment's tools",
        examples=['{"question": "{{ input }}"}'],
    )
    output: Path = Field(
        "output",
        title="Where the answer is",
        description="A path in the reply. Test the connection to pick it.",
    )
    steps: Path = Field(
        USUAL_STEPS,
        title="Where the steps are",
        description="A path to its tool calls and their results, as OpenAI, Anthropic or LangChain messages.",
        json_schema_extra=ADVANCED,
    )
    guidelines: str | None = Field(
        None,
        description="Sent as the field guidelines, or wherever the request body has {{ guidelines }}.",
        json_schema_extra=ADVANCED | MULTILINE,
    )
    stream: Stream | None = Field(None, title="It streams its reply (server-sent events)")
    thread: Thread | None = Field(None, title="It keeps its own threads")

    @field_validator("url", mode="before")
    @classmethod
    def _holds_no_space(cls, url: Any) -> Any:
        return THREAD_ID.sub("{{thread_id}}", url) if isinstance(url, str) else url

    @model_validator(mode="after")
    def _thread_fits(self) -> Self:
        thread = self.thread
        is_used = THREAD_ID.search(
            dump_json([self.url, self.headers, self.request, thread and thread.later_url])
        )
        if not thread:
            if is_used:
                raise ValueError("{{ thread_id }} is used, so “thread” must say where the id is")
            return self
        if not is_used and self.request is not None:
            raise ValueError(
                "the thread's id is never sent; write {{ thread_id }} in the URL, a header or the body"
            )
        if THREAD_ID.search(self.url) and not thread.open:
            raise ValueError(
                "the first message has no {{ thread_id }} for its URL; "
                "add an opening request, or use the id in the URL of later turns"
            )
        for url in filter(None, [self.url, thread.open, thread.later_url]):
            if origin_of(url_with(urljoin(self.url, url), "id")) != origin_of(self.url):
                raise ValueError(
                    "a thread's URLs must keep the agent's host and port; give a path, such as /threads"
                )
        return self

    def check_task(self, task: Task) -> None:
        conversation = Conversation("", task, task.messages or [Message(role="user", content="Hello")])
        if self.request is not None:
            if task.all_files and not _CARRIES_FILES.search(dump_json(self.request)):
                raise ValueError(
                    "it has files, but the request body uses neither {{ files }} nor {{ content }}"
                )
            self._body(conversation)
        if self.thread and self.thread.request:
            render(self.thread.request, _variables(conversation))

    def _body(self, conversation: Conversation) -> Any:
        has_thread = conversation.thread_id is not None
        advice = {"guidelines": self.guidelines} if self.guidelines else {}
        if self.request is None:
            thread = {"thread_id": conversation.thread_id} if has_thread else {}
            return _usual_body(conversation) | thread | advice
        template = without_id(self.request) if self.thread and not has_thread else self.request
        body = render(template, _variables(conversation) | {"guidelines": self.guidelines or ""})
        is_placed = _PLACES_GUIDELINES.search(dump_json(template))
        return body | advice if isinstance(body, dict) and not is_placed else body

    async def answer(self, conversation: Conversation, caller: Caller) -> None:
        url, thread = self.url, self.thread
        if thread and thread.later_url and conversation.costs:
            url = urljoin(url, thread.later_url)
        elif thread and thread.open and conversation.thread_id is None:
            await self._open(thread, conversation, caller)
        key = {"Idempotency-Key": f"{conversation.id}-{len(conversation.costs) + 1}"}
        accept = {"Accept": "text/event-stream"} if self.stream else {}
        response = await self._post(
            Request(url, key | accept, self._body(conversation)), conversation, caller
        )
        self.record(response, conversation, caller)

    async def _post(self, request: Request, conversation: Conversation, caller: Caller) -> Response:
        endpoint, id = self, conversation.thread_id
        if self.thread:
            endpoint = self.model_copy(update={"headers": headers_with(self.headers, id)})
            request = replace(request, url=url_with(request.url, id))
        response = await caller.post(endpoint, request)
        conversation.seconds += response.seconds
        return response

    async def _open(self, thread: Thread, conversation: Conversation, caller: Caller) -> None:
        key = {"Idempotency-Key": f"{conversation.id}-0"}
        body = render(thread.request or {}, _variables(conversation))
        request = Request(urljoin(self.url, thread.open), key, body, purpose="Open a thread")
        response = await self._post(request, conversation, caller)
        _keep_thread(thread, [read_json(response)], response, conversation, caller)

    def record(self, response: Response, conversation: Conversation, caller: Caller) -> None:
        """The steps go in first, because what the agent did still counts if its answer is missing."""
        if self.stream:
            events = read_events(response.text)
            caller.note(f"The stream held {summary(events) or 'no event'}.")
            documents = [event.data for event in events]
            found_steps, output = gather_steps(events, self.steps), self.stream.answer(events, self.output)
            output = output and caller.without_secrets(output)  # However its path picks the pieces.
        else:
            documents = [self._document(response)]
            found_steps, output = find(self.steps, documents[0]), find(self.output, documents[0])
        steps = self._steps(found_steps, conversation, caller)
        reported = _reported(documents, steps or [])
        conversation.charge(reported.usage, reported.cost, 0)
        conversation.has_steps |= steps is not None
        conversation.messages += steps or []
        if self.stream:
            self.stream.check_whole(events, response.text)
        if output is None:
            raise BadReply(self._why_no_answer(shorten(response.text, 200)))
        text, last = spoken_text(output), conversation.messages[-1]
        if last.role != "assistant" or last.tool_calls or last.content != text:
            last = Message(role="assistant", content=text)
            conversation.messages.append(last)
        if not steps:
            last.usage, last.cost, last.seconds = reported.usage, reported.cost, response.seconds
        if self.thread and conversation.thread_id is None:
            _keep_thread(self.thread, documents, response, conversation, caller)

    def _why_no_answer(self, reply: str) -> str:
        return (
            f"{NO_ANSWER} “{self.output}”: {reply}. "
            f"If the answer is there, mend its path{' or the event filter' if self.stream else ''}."
        )

    def _document(self, response: Response) -> Any:
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            raise BadReply(
                f"The reply is a stream of server-sent events: {shorten(response.text, 200)}. "
                "Tick “It streams its reply” (stream: sse)."
            )
        try:
            return read_json(response)
        except BadReply:
            if self.output != WHOLE_REPLY:
                raise
            return storable(response.text)

    def _steps(self, found: Any, conversation: Conversation, caller: Caller) -> list[Message] | None:
        if found is None:
            if self.steps != USUAL_STEPS:
                caller.note(f"It has no steps at “{self.steps}”.")
            return None
        try:
            return _of_this_turn(read_every_call(found), conversation)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            caller.note(f"The steps at “{self.steps}” are not chat messages: {cause}.")
            # Another API may use our usual name for something else.
            conversation.has_unread_steps |= self.steps != USUAL_STEPS or isinstance(found, list)
            return None


def _usual_body(conversation: Conversation) -> dict[str, Any]:
    asked = conversation.asked
    body = {
        "input": asked.content,
        "messages": [message.as_openai() for message in conversation.messages],
        "conversation_id": conversation.id,
        **conversation.tool_urls,
    }
    return body | {"files": [file.as_json() for file in asked.files]} if asked.files else body


def _variables(conversation: Conversation) -> dict[str, Any]:
    task, new = conversation.task, conversation.messages[-1:] if conversation.costs else conversation.messages
    return {
        "files": [],
        "tools_url": "",
        "mcp_url": "",
        **_usual_body(conversation),
        "content": conversation.asked.content_with_files(),
        "new_messages": [message.as_openai() | {"content": message.content_with_files()} for message in new],
        "thread_id": "" if conversation.thread_id is None else conversation.thread_id,
        "language": task.language or "",
        "metadata": task.metadata,
    }


def _keep_thread(
    thread: Thread, documents: list[Any], response: Response, conversation: Conversation, caller: Caller
) -> None:
    conversation.thread_id = thread.find_id(documents, response.text)
    caller.note(f"The thread is {conversation.thread_id}.")


def _reported(documents: list[Any], steps: list[Message]) -> Reported:
    """A stream's last word on each figure stands. Without a total, the tokens are those of the steps."""
    found = dict.fromkeys(Reported.model_fields)
    for document in documents:
        if isinstance(document, dict):
            found |= {name: document[name] for name in found if document.get(name) is not None}
    try:
        reported = Reported.model_validate(found)
    except ValidationError as error:
        # Another API may use our usual names for something else. That is no fault of the agent's.
        reported = Reported.model_validate(
            found | {str(problem["loc"][0]): None for problem in error.errors()}
        )
    if not reported.usage and (counts := [step.usage for step in steps if step.usage]):
        reported.usage = sum(counts[1:], counts[0])
    return reported


def _of_this_turn(steps: list[Message], conversation: Conversation) -> list[Message]:
    """Many agents answer with the whole conversation, of which we have the start.

    Some also prompt their model in the user's role, which begins no turn.
    """
    users = [place for place, step in enumerate(steps) if step.role == "user"]
    if not users:
        return steps
    asked, known = conversation.asked.content.strip(), conversation.messages
    times = sum(message.role == "user" and message.content.strip() == asked for message in known)
    starts = [place for place in users if steps[place].content.strip() == asked][:times]
    if not starts:  # The user's words are left out or reworded, so only what we already have is dropped.
        texts, tools = {"", *(m.content for m in known)}, {call.name for call in tool_calls(known)}
        for place, step in enumerate(steps):
            if step.role == "user":
                starts.append(place)
            elif step.role == "assistant" and (
                step.content not in texts or any(call.name not in tools for call in step.tool_calls)
            ):
                break
        if all(step.role == "system" for step in steps[: users[0]]):  # Its prompt may open with examples.
            starts += [place for place in users if asked in steps[place].content][:1]
    return [step for step in steps[max(starts, default=-1) + 1 :] if step.role != "user"]
