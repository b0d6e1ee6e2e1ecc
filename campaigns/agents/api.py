from typing import Any

from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, RootModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.agents.models import AgentVersion
from campaigns.agents.versions import parse_agent, save_new_settings
from campaigns.harness.agents import AnyAgent
from evalhub.api import TeamAPI, page_of


class AgentSettings(RootModel):
    root: AnyAgent
    model_config = {"defer_build": True}


class StoredVersion(BaseModel):
    id: int
    name: str
    version: str
    settings: dict[str, Any]


def show_version(version: Any) -> dict[str, Any]:
    return StoredVersion.model_validate(version, from_attributes=True).model_dump()


class Agents(TeamAPI):
    @extend_schema(responses=page_of(StoredVersion))
    def get(self, request: Request) -> Response:
        """Every version of every agent."""
        return self.paged(AgentVersion.objects.all(), show_version)

    @extend_schema(request=AgentSettings, responses={201: StoredVersion})
    def post(self, request: Request) -> Response:
        """Store an agent, written as a campaign's `agent` is."""
        return Response(show_version(save_new_settings(self.member, parse_agent(request.data))), status=201)
