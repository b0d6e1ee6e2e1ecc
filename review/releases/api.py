from datetime import datetime
from tempfile import TemporaryFile
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign
from evalhub.api import TeamAPI, page_of
from evalhub.errors import Refusal
from evalhub.teams.models import Ability
from evalhub.text import digest, storable
from review.releases.dossier import dossier_of
from review.releases.gate import campaign_gate, campaign_warnings
from review.releases.later import changed_gate
from review.releases.models import Policy, Release
from review.releases.policies import current_policies, policy_warnings, read_policy, save_policy
from review.releases.records import write_bundle
from review.releases.schema import GateResult, PolicySpec, ReleaseRequest, Verdict
from review.releases.signing import latest_release, request_release, withdraw_release


class ReleaseState(BaseModel):
    id: int
    agent: str
    version: str
    status: Release.Status
    requested_by: str
    created_at: datetime
    url: str

    @classmethod
    def of(cls, release: Release, **more: Any) -> Self:
        return cls(
            id=release.pk,
            agent=release.agent_name,
            version=release.agent_version,
            status=Release.Status(release.status),
            requested_by=release.requested_by.email,
            created_at=release.created_at,
            url=f"{settings.PUBLIC_URL}/t/{release.team.slug}/releases/{release.pk}/",
            **more,
        )


class SignatureState(BaseModel):
    name: str
    created_at: datetime
    meaning: str
    comment: str
    digest: str
    head: str


class WholeRelease(ReleaseState):
    gate: GateResult
    later_gate: GateResult | None = Field(description="Set if later evidence would change the verdict.")
    signatures: list[SignatureState]
    digest: str
    evidence: dict[str, Any] = Field(description="All that the page shows; frozen once it is decided.")


class SignOff(BaseModel):
    signed_off: bool
    summary: str
    release: ReleaseState | None
    later_verdict: Verdict | None


class PolicyState(BaseModel):
    number: int
    is_default: bool
    policy: dict[str, Any]
    warnings: list[str]


def _show(release: Release) -> dict[str, Any]:
    return ReleaseState.of(release).model_dump(mode="json")


def _show_policy(policy: Policy) -> dict[str, Any]:
    return PolicyState(
        number=policy.number,
        is_default=not policy.created_by_id,
        policy=policy.settings,
        warnings=policy_warnings(policy),
    ).model_dump()


def bundle_response(release: Release) -> FileResponse:
    if not release.signatures.exists():
        raise Refusal("Nobody has signed this release yet, so it has no bundle.")
    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    write_bundle(release, file)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"release-{release.pk}.zip")


class OwnGate(GateResult):
    warnings: list[str] = Field(description="Rules that no agent could meet on these tasks.")


class CampaignGate(TeamAPI):
    @extend_schema(responses=OwnGate)
    def get(self, request: Request, campaign_id: int) -> Response:
        """The campaign's own gate. With no rules it is met."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response(campaign_gate(campaign).model_dump() | {"warnings": campaign_warnings(campaign)})


class Releases(TeamAPI):
    @extend_schema(operation_id="releases_list", responses=page_of(ReleaseState))
    def get(self, request: Request) -> Response:
        return self.paged(Release.objects.select_related("team", "requested_by"), _show)

    @extend_schema(request=ReleaseRequest, responses={201: ReleaseState})
    def post(self, request: Request) -> Response:
        """Ask for a release. A version that has an open one gets that one back."""
        return Response(_show(request_release(self.member, ReleaseRequest.parse(request.data))), status=201)


class OneRelease(TeamAPI):
    @extend_schema(responses=WholeRelease)
    def get(self, request: Request, release_id: int) -> Response:
        release = get_object_or_404(Release, pk=release_id)
        dossier = dossier_of(release)
        signatures = release.signatures.defer("evidence").order_by("id")
        whole = WholeRelease.of(
            release,
            gate=dossier["gate"],
            later_gate=changed_gate(release),
            signatures=[SignatureState.model_validate(one, from_attributes=True) for one in signatures],
            digest=digest(dossier),
            evidence=dossier,
        )
        return Response(whole.model_dump(mode="json"))


class Withdrawal(TeamAPI):
    @extend_schema(request=None, responses=ReleaseState)
    def post(self, request: Request, release_id: int) -> Response:
        """Take back a request that still waits."""
        return Response(_show(withdraw_release(self.member, get_object_or_404(Release, pk=release_id).pk)))


class Signatures(TeamAPI):
    write = Ability.APPROVE

    @extend_schema(request=None, responses={})
    def post(self, request: Request, release_id: int) -> Response:
        """Always refused: a signature is a person's, and is given on the release's page."""
        url = ReleaseState.of(get_object_or_404(Release, pk=release_id)).url
        raise PermissionDenied(f"An API token cannot sign. An approver signs in person, at {url}")


class Bundle(TeamAPI):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, release_id: int) -> FileResponse:
        """The signed evidence, for `evalhub audit verify`."""
        return bundle_response(get_object_or_404(Release, pk=release_id))


class Check(TeamAPI):
    @extend_schema(
        parameters=[OpenApiParameter(name, required=True) for name in ("agent", "version")], responses=SignOff
    )
    def get(self, request: Request) -> Response:
        """Whether a version holds a valid sign-off."""
        agent, version = (
            storable(request.query_params.get(name, "")).strip() for name in ("agent", "version")
        )
        if not agent or not version:
            raise Refusal("Give both “agent” and “version”.")
        release = latest_release(agent, version)
        state, later = release and ReleaseState.of(release), release and changed_gate(release)
        summary = f"Nobody has asked for a release of {agent} {version}."
        if release and state:
            summary = f"{release} is {release.get_status_display().lower()}: {state.url}"
        found = SignOff(
            signed_off=bool(release and release.is_signed_off),
            summary=summary,
            release=state,
            later_verdict=later.verdict if later else None,
        )
        return Response(found.model_dump(mode="json"))


class Policies(TeamAPI):
    write = Ability.APPROVE

    @extend_schema(responses=page_of(PolicyState))
    def get(self, request: Request) -> Response:
        """Each agent's policy as it holds now."""
        return self.paged(current_policies(), _show_policy)

    @extend_schema(request=PolicySpec, responses={201: PolicyState})
    def post(self, request: Request) -> Response:
        """Save a new version of an agent's policy."""
        return Response(_show_policy(save_policy(self.member, read_policy(request.data))), status=201)
