from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from pydantic import RootModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign
from campaigns.intake.exporting import export_response
from campaigns.intake.importing import import_results
from campaigns.reports.report import report_of
from campaigns.reports.schema import Report
from evalhub.api import TeamAPI
from evalhub.errors import Refusal

UPLOAD = {
    "type": "object",
    "properties": {"file": {"type": "string", "format": "binary"}, "name": {"type": "string"}},
    "required": ["file"],
}


class Reports(RootModel[list[Report]]):
    pass


class Imports(TeamAPI):
    @extend_schema(request={"multipart/form-data": UPLOAD}, responses={201: Reports})
    def post(self, request: Request) -> Response:
        """Make a finished campaign of each agent in a results file."""
        upload: Any = request.FILES.get("file")
        if not upload:
            raise Refusal("Send the results as the multipart field “file”.")
        campaigns = import_results(self.member, upload.file, upload.name, request.POST.get("name", ""))
        return Response([report_of(campaign).model_dump() for campaign in campaigns], status=201)


class Export(TeamAPI):
    @extend_schema(responses={(200, "application/x-ndjson"): OpenApiTypes.STR})
    def get(self, request: Request, campaign_id: int) -> object:
        """Every finished trial as JSON Lines, which an import reads back."""
        return export_response(get_object_or_404(Campaign, pk=campaign_id))
