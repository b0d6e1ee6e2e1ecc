"""The request that puts a shared system back as it was, before each trial."""

from typing import Any, Literal

from pydantic import Field

from campaigns.harness.conversation import Conversation
from campaigns.harness.templates import JsonTemplate, render
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import Blocked, CallFailed, Request
from evalhub.outbound.endpoints import Endpoint, SecretName, reset_endpoint
from evalhub.schema import ADVANCED, Schema

RETRIES = 2  # A reset is safe to repeat.


class Reset(Schema):
    """Sent before each try. If it fails, the campaign pauses and no try is charged to the agent."""

    url: str = Field(title="Reset URL", description="Or a path at the agent's address.", examples=["/reset"])
    request: JsonTemplate | None = Field(
        None,
        title="Body of the reset request",
        description="Leave empty to send task, lock and conversation_id. Else JSON that can use them, "
        "and {{ metadata.COLUMN }}.",
        json_schema_extra=ADVANCED,
    )
    method: Literal["POST", "PUT", "DELETE"] = Field("POST", json_schema_extra=ADVANCED)
    secret: SecretName | None = Field(
        None,
        title="Its own key",
        description="One of the team's secrets. Else, at the agent's address, the agent's key is used.",
        json_schema_extra=ADVANCED,
    )

    def endpoint(self, agent: Endpoint) -> Endpoint:
        return reset_endpoint(agent, self.url, self.secret)

    def body(self, conversation: Conversation) -> Any:
        task = conversation.task
        body = {"task": task.id, "lock": task.lock or "", "conversation_id": conversation.id}
        return body if self.request is None else render(self.request, body | {"metadata": task.metadata})

    async def send(self, agent: Endpoint, conversation: Conversation, caller: Caller) -> None:
        endpoint = self.endpoint(agent)
        request = Request(endpoint.url, {}, self.body(conversation), self.method, purpose="Reset the system")
        retries = caller.retries
        try:
            await caller.post(endpoint, request, provider_retries=RETRIES)
        except CallFailed as cause:
            raise Blocked(f"The reset before a try failed. {cause.__cause__ or cause}") from None
        caller.retries = retries  # Those that a report counts are the agent's.
