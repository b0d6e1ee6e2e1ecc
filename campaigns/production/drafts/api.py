from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.golden.writing import task_fields
from campaigns.production.drafts.drafting import Draft, DraftSpec, Twin, add_drafts, drafts_of
from evalhub.api import TeamAPI


class ShownDraft(BaseModel):
    conversation: int
    task: dict[str, Any] | None = Field(description="Null where no message of the user was recorded.")
    duplicate: Twin | None
    is_added: bool = Field(description="In a preview: whether it would be.")


class Drafts(BaseModel):
    drafts: list[ShownDraft]


class AddedDrafts(Drafts):
    golden_set: int
    version: int


def _shown(drafts: list[Draft], spec: DraftSpec) -> list[ShownDraft]:
    return [
        ShownDraft(
            conversation=draft.conversation,
            task=task_fields(draft.task) if draft.task else None,
            duplicate=draft.duplicate,
            is_added=draft.is_wanted(spec.with_duplicates),
        )
        for draft in drafts
    ]


class TaskDrafts(TeamAPI):
    @extend_schema(request=DraftSpec, responses={201: AddedDrafts})
    def post(self, request: Request) -> Response:
        """Draft a task from each conversation, in the next version of a golden set."""
        spec = DraftSpec.parse(request.data)
        version, drafts = add_drafts(self.member, spec)
        added = AddedDrafts(
            golden_set=version.golden_set_id, version=version.number, drafts=_shown(drafts, spec)
        )
        return Response(added.model_dump(), status=201)


class TaskDraftsPreview(TeamAPI):
    @extend_schema(request=DraftSpec, responses=Drafts)
    def post(self, request: Request) -> Response:
        """The drafts and their duplicates. Nothing is stored."""
        spec = DraftSpec.parse(request.data)
        return Response(Drafts(drafts=_shown(drafts_of(spec), spec)).model_dump())
