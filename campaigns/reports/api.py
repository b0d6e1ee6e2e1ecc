from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign, Trial
from campaigns.harness.results import Claim, Ending, Outcome, Score, TrialResult
from campaigns.reports.comparison import Comparison, compare_campaigns
from campaigns.reports.conduct import state_of
from campaigns.reports.costs import Costs, Demand, costs_of
from campaigns.reports.report import report_of
from campaigns.reports.schema import Report
from evalhub.api import TeamAPI, page_of
from evalhub.text import storable
from evalhub.transcripts.messages import Usage


class TrialSummary(BaseModel):
    id: int
    campaign: int
    task: str
    trial: int
    state: str
    outcome: Outcome | None
    reason: str = ""
    scores: list[Score] = []
    usage: Usage | None = None
    cost: float | None = None
    seconds: float | None = None
    steps: int | None = None
    user_cost: float | None = None
    ending: Ending | None = None
    claim: Claim | None = None


class TrialDetail(TrialSummary):
    input: str | list[dict[str, Any]]
    expected: str | None
    messages: list[dict[str, Any]]
    final_state: dict[str, Any] | None


def _summary(trial: Trial) -> dict[str, Any]:
    own = {"id": trial.pk, "campaign": trial.campaign_id, "task": trial.task.key, "trial": trial.number}
    result = dict(TrialResult.model_validate(trial.result)) if trial.result else {}
    fields = result | own | {"state": trial.state, "outcome": trial.outcome or None}
    return TrialSummary(**fields).model_dump(mode="json")


class CampaignReport(TeamAPI):
    @extend_schema(responses=Report)
    def get(self, request: Request, campaign_id: int) -> Response:
        return Response(report_of(get_object_or_404(Campaign, pk=campaign_id)).model_dump())


class CampaignComparison(TeamAPI):
    @extend_schema(responses=Comparison)
    def get(self, request: Request, campaign_id: int, base_id: int) -> Response:
        """This campaign against a base, task by task."""
        base, new = (get_object_or_404(Campaign, pk=id) for id in (base_id, campaign_id))
        return Response(compare_campaigns(base, new).model_dump())


class CampaignCosts(TeamAPI):
    @extend_schema(parameters=[OpenApiParameter("bar", float), OpenApiParameter("k", int)], responses=Costs)
    def get(self, request: Request, campaign_id: int) -> Response:
        """Among the campaigns on this one's tasks, the cheapest whose pass^k reaches `bar` (0.8)."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response(costs_of(campaign, Demand.parse(request.query_params.dict())).model_dump())


class CampaignTrials(TeamAPI):
    @extend_schema(
        parameters=[OpenApiParameter("outcome"), OpenApiParameter("task")], responses=page_of(TrialSummary)
    )
    def get(self, request: Request, campaign_id: int) -> Response:
        trials = get_object_or_404(Campaign, pk=campaign_id).trials.select_related("task")
        for name, column in [("outcome", "outcome"), ("task", "task__key")]:
            if name in request.query_params:
                trials = trials.filter(**{column: storable(request.query_params[name])})
        return self.paged(trials.defer("task__content", "task__search_text", "task__tally"), _summary)


class OneTrial(TeamAPI):
    @extend_schema(responses=TrialDetail)
    def get(self, request: Request, trial_id: int) -> Response:
        trial = get_object_or_404(Trial.objects.select_related("task", "transcript"), pk=trial_id)
        task = {name: trial.task.content.get(name) for name in ("input", "expected")}
        result = TrialResult.model_validate(trial.result) if trial.result else None
        state = state_of(trial.campaign, trial.task.as_task(), result)
        task["final_state"] = state and state["final"]
        return Response(
            _summary(trial) | task | {"messages": trial.transcript.messages if trial.transcript else []}
        )
