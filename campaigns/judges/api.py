from typing import Any, Self

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.agents.api import StoredVersion, show_version
from campaigns.agents.models import JudgeVersion
from campaigns.agents.versions import save_new_settings, with_stored_settings
from campaigns.engine.lifecycle import status_of
from campaigns.engine.models import Campaign
from campaigns.engine.state import CampaignState
from campaigns.harness.judges.judge import Judge
from campaigns.harness.results import Score
from campaigns.judges.bias import AuditSpec, Finding, findings, start_audit
from campaigns.judges.improvement import Contest, adopt_draft, contest
from campaigns.judges.models import Study
from campaigns.judges.regrade import read_regrade, regrade
from campaigns.judges.trying import MAX_TRIED, try_judge
from campaigns.spec import RegradeSpec
from evalhub.api import TeamAPI, page_of
from evalhub.schema import Schema
from evalhub.teams.secrets import reveal_secrets


class TrySpec(Schema):
    judge: dict[str, Any] | str = Field(description="Written as one of a campaign's `judges` is.")
    campaign: int = Field(ge=1, le=10**18)
    transcripts: int = Field(4, ge=1, le=MAX_TRIED)


class TriedTrial(BaseModel):
    trial: int
    task: str
    outcome: str  # As it is stored.
    score: Score
    cost: float | None


class StudyState(BaseModel):
    id: int
    kind: str
    judge: int
    status: str
    simulated_labels: bool
    campaigns: list[CampaignState]
    probes: list[Finding] | None
    draft: dict[str, Any] | None
    comparison: Contest | None

    @classmethod
    def of(cls, study: Study) -> Self:
        campaigns = study.campaigns.select_related("team").order_by("id")
        return cls(
            id=study.pk,
            kind=study.kind,
            judge=study.judge_id,
            status=status_of(campaigns),
            simulated_labels=study.is_simulated,
            campaigns=[CampaignState.of(campaign) for campaign in campaigns],
            probes=None if study.draft else findings(study),
            draft=study.draft,
            comparison=contest(study) if study.draft else None,
        )


def show_study(study: Study) -> dict[str, Any]:
    return StudyState.of(study).model_dump(mode="json")


class Judges(TeamAPI):
    @extend_schema(responses=page_of(StoredVersion))
    def get(self, request: Request) -> Response:
        """Every version of every judge."""
        return self.paged(JudgeVersion.objects.all(), show_version)

    @extend_schema(request=Judge, responses={201: StoredVersion})
    def post(self, request: Request) -> Response:
        """Store a judge, written as one of a campaign's `judges` is."""
        return Response(show_version(save_new_settings(self.member, Judge.parse(request.data))), status=201)


class TryJudge(TeamAPI):
    @extend_schema(request=TrySpec, responses=page_of(TriedTrial))
    def post(self, request: Request) -> Response:
        """Ask a judge about a few of a campaign's transcripts. Stores nothing."""
        spec = TrySpec.parse(request.data)
        judge = Judge.parse(with_stored_settings(spec.judge, JudgeVersion), "judge")
        campaign = get_object_or_404(Campaign, pk=spec.campaign)
        results = [
            TriedTrial(
                trial=one.trial.pk,
                task=one.trial.task.key,
                outcome=one.trial.outcome,
                score=one.score,
                cost=one.cost,
            ).model_dump()
            for one in try_judge(judge, reveal_secrets(judge.secret_refs()), campaign, spec.transcripts)
        ]
        return Response({"results": results, "next": None})


class Regrade(TeamAPI):
    @extend_schema(request=RegradeSpec, responses={201: CampaignState})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Grade its transcripts again, as a new campaign. What is left out stays as this one has it."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        again = regrade(self.member, campaign, read_regrade(campaign, request.data or {}))
        return Response(CampaignState.of(again).model_dump(mode="json"), status=201)


class Audits(TeamAPI):
    @extend_schema(request=AuditSpec, responses={201: StudyState})
    def post(self, request: Request, judge_id: int) -> Response:
        """Start a bias audit on a campaign's transcripts."""
        version, spec = get_object_or_404(JudgeVersion, pk=judge_id), AuditSpec.parse(request.data)
        return Response(show_study(start_audit(self.member, version, spec)), status=201)


class OneStudy(TeamAPI):
    @extend_schema(responses=StudyState)
    def get(self, request: Request, study_id: int) -> Response:
        """A bias audit's `probes`, or a `draft` and its `comparison` with the old version."""
        return Response(show_study(get_object_or_404(Study, pk=study_id)))


class Adopt(TeamAPI):
    @extend_schema(request=None, responses={201: StoredVersion})
    def post(self, request: Request, study_id: int) -> Response:
        """Store the draft as the judge's newest version."""
        return Response(show_version(adopt_draft(self.member, get_object_or_404(Study, pk=study_id))), 201)
