from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, RootModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.agents.api import StoredVersion, show_version
from campaigns.agents.models import EnvironmentVersion
from campaigns.environments.trying import Tried, Tryout, try_tools
from campaigns.environments.versions import environment_of, save_environment
from campaigns.harness.sandbox.environments import AnyEnvironment, parse_environment
from evalhub.api import TeamAPI, page_of


class ListedEnvironment(BaseModel):
    id: int
    name: str
    version: str


class EnvironmentSettings(RootModel):
    root: AnyEnvironment
    model_config = {"defer_build": True}


class Environments(TeamAPI):
    @extend_schema(operation_id="environments_list", responses=page_of(ListedEnvironment))
    def get(self, request: Request) -> Response:
        """Every version of every environment."""
        return self.paged(EnvironmentVersion.objects.values(*ListedEnvironment.model_fields), dict)

    @extend_schema(request=EnvironmentSettings, responses={201: StoredVersion})
    def post(self, request: Request) -> Response:
        """Store an environment, written as a campaign's `environment` is."""
        version = save_environment(self.member, parse_environment(request.data))
        return Response(show_version(version), status=201)


class OneEnvironment(TeamAPI):
    @extend_schema(responses=StoredVersion)
    def get(self, request: Request, environment_id: int) -> Response:
        return Response(show_version(get_object_or_404(EnvironmentVersion, pk=environment_id)))


class TryEnvironment(TeamAPI):
    @extend_schema(request=Tryout, responses=Tried)
    def post(self, request: Request, environment_id: int) -> Response:
        """Make some calls in order, from a fresh state. Nothing is kept."""
        environment = environment_of(get_object_or_404(EnvironmentVersion, pk=environment_id))
        return Response(try_tools(environment, Tryout.parse(request.data)).model_dump(mode="json"))
