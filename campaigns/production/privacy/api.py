from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.production.privacy.erasure import ErasureSpec, Extent, erase_user, find_data
from campaigns.production.privacy.retention import RetentionSpec, retention_days, set_retention
from evalhub.api import TeamAPI
from evalhub.teams.models import Ability


class TeamRetention(TeamAPI):
    write = Ability.MANAGE

    @extend_schema(responses=RetentionSpec)
    def get(self, request: Request) -> Response:
        return Response({"days": retention_days()})

    @extend_schema(request=RetentionSpec, responses=RetentionSpec)
    def post(self, request: Request) -> Response:
        """Set how long conversations are kept. Older ones are deleted within moments."""
        set_retention(self.member, RetentionSpec.parse(request.data))
        return Response({"days": retention_days()})


class Erasures(TeamAPI):
    write = Ability.MANAGE

    @extend_schema(request=ErasureSpec, responses=Extent)
    def post(self, request: Request) -> Response:
        """Erase one end user's data everywhere that it went. It cannot be undone."""
        return Response(erase_user(self.member, ErasureSpec.parse(request.data)).model_dump())


class ErasurePreview(TeamAPI):
    write = Ability.MANAGE

    @extend_schema(request=ErasureSpec, responses=Extent)
    def post(self, request: Request) -> Response:
        """What an erasure would reach. Nothing changes."""
        return Response(find_data(self.member.team, ErasureSpec.parse(request.data)).extent().model_dump())
