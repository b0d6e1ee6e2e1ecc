from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api import TeamAPI, page_of
from evalhub.schema import Schema
from evalhub.teams.models import Ability, Secret
from evalhub.teams.secrets import save_secret


class Identity(BaseModel):
    email: str
    name: str
    team: str = Field(description="The team's short name.")
    roles: list[str]


class NewSecret(Schema):
    name: str
    value: str
    url: str = Field(description="The secret is only ever sent to this address's scheme, host and port.")


class SecretName(BaseModel):
    name: str
    origin: str


class Me(TeamAPI):
    read = Ability.BELONG

    @extend_schema(responses=Identity)
    def get(self, request: Request) -> Response:
        """Whose token this is."""
        user, team = self.member.user, self.member.team
        return Response(
            {"email": user.email, "name": user.name, "team": team.slug, "roles": self.member.roles}
        )


def _named(secret: Secret) -> dict[str, str]:
    return {"name": secret.name, "origin": secret.origin}


class Secrets(TeamAPI):
    read = Ability.EDIT

    @extend_schema(responses=page_of(SecretName))
    def get(self, request: Request) -> Response:
        """The names of the team's secrets. No route gives a value back."""
        return self.paged(Secret.objects.all(), _named)

    @extend_schema(request=NewSecret, responses={201: SecretName})
    def post(self, request: Request) -> Response:
        """Save a secret. Only an admin replaces one that someone else saved."""
        given = NewSecret.parse(request.data)
        return Response(_named(save_secret(self.member, given.name, given.value, given.url)), 201)
