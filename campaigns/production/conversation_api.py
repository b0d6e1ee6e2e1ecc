from datetime import datetime
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.intake.traces.chat import Chat
from campaigns.production.listing import FILTERS, conversations_matching
from campaigns.production.models import Conversation
from campaigns.production.signals import Signal, record_signal
from campaigns.production.spans import add_chat, assemble_new, import_conversations
from evalhub.api import TeamAPI, page_of
from evalhub.errors import Refusal
from evalhub.transcripts.messages import Usage

UPLOAD = {
    "type": "object",
    "properties": {"file": {"type": "string", "format": "binary"}, "agent": {"type": "string"}},
    "required": ["file"],
}


class Received(BaseModel):
    id: int | None = Field(description="Null for a signal that waits for its conversation.")
    conversation_id: str


class ProductionConversation(BaseModel):
    id: int
    conversation_id: str = Field(description="The id that it was sent with, or else its trace's.")
    agent: str
    agent_version: str
    started_at: datetime
    ended_at: datetime
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    model: str
    usage: Usage | None
    cost: float | None
    seconds: float | None
    steps: int
    error: str
    thumbs: str | None
    handoff: bool
    is_simulated: bool


class ImportedConversations(BaseModel):
    conversations: list[int] = Field(description="Their ids.")
    spans: int


def _shown(row: Conversation) -> dict[str, Any]:
    same = ("id", "agent_version", "started_at", "ended_at", "tools", "model", "cost", "seconds", "steps")
    return {name: getattr(row, name) for name in (*same, "error", "is_simulated")} | {
        "conversation_id": row.key,
        "agent": row.agent_name,
        "messages": row.transcript.messages,
        "usage": None if row.usage is None else Usage(**row.usage).model_dump(),
        "thumbs": row.thumbs or None,
        "handoff": row.is_handed_off,
    }


class Conversations(TeamAPI):
    is_for_sending = True

    @extend_schema(
        operation_id="conversations_list",
        parameters=[OpenApiParameter(name, description=words) for name, words in FILTERS.items()],
        responses=page_of(ProductionConversation),
    )
    def get(self, request: Request) -> Response:
        """Production conversations, in the order in which they arrived."""
        assemble_new(self.member.team)
        rows = conversations_matching(self.member.team, request.query_params.dict())
        return self.paged(rows.select_related("transcript"), _shown)

    @extend_schema(request=Chat, responses={201: Received})
    def post(self, request: Request) -> Response:
        """Send a conversation, or more of one, as chat messages."""
        row = add_chat(self.member.team, Chat.parse(request.data))
        return Response({"id": row.pk, "conversation_id": row.key}, 201)


class OneConversation(TeamAPI):
    @extend_schema(responses=ProductionConversation)
    def get(self, request: Request, conversation_id: int) -> Response:
        return Response(_shown(get_object_or_404(Conversation, pk=conversation_id)))


class Signals(TeamAPI):
    is_for_sending = True

    @extend_schema(request=Signal, responses={201: Received})
    def post(self, request: Request) -> Response:
        """A user's thumbs up or down, or a handoff to a person. It may come before its conversation."""
        signal = Signal.parse(request.data)
        row = record_signal(self.member.team, signal)
        return Response({"id": row and row.pk, "conversation_id": signal.conversation_id}, 201)


class ConversationImports(TeamAPI):
    is_for_sending = True

    @extend_schema(request={"multipart/form-data": UPLOAD}, responses={201: ImportedConversations})
    def post(self, request: Request) -> Response:
        """Import OTLP JSON, a Langfuse export or OpenAI chat JSON Lines."""
        upload: Any = request.FILES.get("file")
        if not upload:
            raise Refusal("Send the conversations as the multipart field “file”.")
        imported = import_conversations(self.member, upload.file, upload.name, request.POST.get("agent", ""))
        return Response(vars(imported), 201)
