from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.agents.models import JudgeVersion
from campaigns.judges.api import StudyState, show_study
from campaigns.judges.improvement import start_improvement
from campaigns.judges.studies import StudySpec
from evalhub.api import TeamAPI
from review.improvement.drafting import draft_of


class Improve(TeamAPI):
    @extend_schema(request=StudySpec, responses={201: StudyState})
    def post(self, request: Request, judge_id: int) -> Response:
        """Draft the judge's next version, and run old and new on the labelled transcripts of other tasks."""
        version, spec = get_object_or_404(JudgeVersion, pk=judge_id), StudySpec.parse(request.data or {})
        return Response(show_study(start_improvement(self.member, draft_of(version), spec.max_cost)), 201)
