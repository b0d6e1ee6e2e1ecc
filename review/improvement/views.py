from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.agents.models import JudgeVersion
from campaigns.judges.api import StudyState, show_study
from evalhub.api import TeamAPI
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from review.improvement.drafting import improve_judge


@requires(Ability.EDIT)
@require_POST
def improve(request: TeamRequest, judge_id: int) -> HttpResponse:
    return redirect(improve_judge(request.member, get_object_or_404(JudgeVersion, pk=judge_id)))


class Improve(TeamAPI):
    @extend_schema(request=None, responses={201: StudyState})
    def post(self, request: Request, judge_id: int) -> Response:
        """Draft the judge's next version, and run old and new on the labelled transcripts of other tasks."""
        return Response(
            show_study(improve_judge(self.member, get_object_or_404(JudgeVersion, pk=judge_id))), 201
        )
