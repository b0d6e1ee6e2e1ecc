from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign, Trial
from evalhub.api import Created, TeamAPI, page_of
from evalhub.teams.models import Ability
from review.queue.claims import claim_item, progress_of, samples_for, skip_item
from review.queue.desk import task_of
from review.queue.export import LabelRecord, label_record, labels_of
from review.queue.labels import LabelSpec, settle_item, submit_label
from review.queue.models import Item, Sample
from review.queue.samples import SampleSpec, draw_sample, send_to_review


class SampleSummary(BaseModel):
    """Reviewers see it, so it holds no verdict, and no count that depends on one."""

    id: int
    campaign: int
    done: int
    total: int


class BlindTask(BaseModel):
    """Without metadata: an imported file's other columns may hold verdicts."""

    id: str
    input: str | list[dict[str, Any]]
    expected: str | None = None


class Claim(BaseModel):
    id: int
    task: BlindTask
    messages: list[dict[str, Any]]
    questions: dict[str, str]
    instructions: str


def _summary(sample: Sample) -> dict[str, Any]:
    progress = progress_of([sample])[sample.pk]
    return SampleSummary(id=sample.pk, campaign=sample.campaign_id, **progress).model_dump()


class CampaignSamples(TeamAPI):
    @extend_schema(request=SampleSpec, responses={201: SampleSummary})
    def post(self, request: Request, campaign_id: int) -> Response:
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response(_summary(draw_sample(self.member, campaign, SampleSpec.parse(request.data))), 201)


class OwnSamples(TeamAPI):
    read = Ability.REVIEW

    @extend_schema(responses=page_of(SampleSummary))
    def get(self, request: Request) -> Response:
        return self.paged(samples_for(self.member), _summary)


class SampleClaim(TeamAPI):
    write = Ability.REVIEW

    @extend_schema(request=None, responses={200: Claim, 204: None})
    def post(self, request: Request, sample_id: int) -> Response:
        sample = get_object_or_404(Sample.objects.defer("population"), pk=sample_id)
        item = claim_item(self.member, sample)
        if not item:
            return Response(status=204)
        task, trial = task_of(item), item.trial
        claim = Claim(
            id=item.pk,
            task=BlindTask(id=task.id, input=task.dump()["input"] or task.text, expected=task.reference),
            messages=trial.transcript.messages if trial.transcript else [],
            questions=sample.questions,
            instructions=sample.instructions,
        )
        return Response(claim.model_dump())


class ItemLabels(TeamAPI):
    write = Ability.REVIEW

    @extend_schema(request=LabelSpec, responses={201: Created})
    def post(self, request: Request, item_id: int) -> Response:
        item = get_object_or_404(Item, pk=item_id)
        return Response({"id": submit_label(self.member, item, LabelSpec.parse(request.data)).pk}, 201)


class ItemSkip(TeamAPI):
    write = Ability.REVIEW

    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, item_id: int) -> Response:
        skip_item(self.member, get_object_or_404(Item, pk=item_id))
        return Response(status=204)


class ItemRuling(TeamAPI):
    @extend_schema(request=LabelSpec, responses={201: Created})
    def post(self, request: Request, item_id: int) -> Response:
        item = get_object_or_404(Item, pk=item_id)
        return Response({"id": settle_item(self.member, item, LabelSpec.parse(request.data)).pk}, 201)


class Sent(Created):
    sample: int


class TrialReview(TeamAPI):
    write = Ability.VIEW

    @extend_schema(request=None, responses={201: Sent})
    def post(self, request: Request, trial_id: int) -> Response:
        item = send_to_review(self.member, get_object_or_404(Trial, pk=trial_id))
        return Response({"id": item.pk, "sample": item.sample_id}, 201)


class CampaignLabels(TeamAPI):
    @extend_schema(responses=page_of(LabelRecord))
    def get(self, request: Request, campaign_id: int) -> Response:
        return self.paged(labels_of(get_object_or_404(Campaign, pk=campaign_id)), label_record)
