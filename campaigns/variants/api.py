from typing import Self

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.golden.models import GoldenSet
from campaigns.variants.deriving import (
    Acceptance,
    VariantSpec,
    accept_drafts,
    derive_set,
    drafts_of,
    title_of,
)
from campaigns.variants.models import Variant
from evalhub.api import TeamAPI, page_of


class VariantState(BaseModel):
    id: int
    kind: str
    title: str
    source_version: int
    status: str = Field(description="writing, to_accept or ready.")
    writer: int | None = Field(description="The campaign in which a model writes the drafts.")
    golden_set: str | None
    golden_set_id: int | None

    @classmethod
    def of(cls, variant: Variant) -> Self:
        is_writing = variant.writer and not variant.writer.has_ended
        return cls(
            id=variant.pk,
            kind=variant.kind,
            title=title_of(variant),
            source_version=variant.source.number,
            status="ready" if variant.golden_set else "writing" if is_writing else "to_accept",
            writer=variant.writer_id,
            golden_set=variant.golden_set.name if variant.golden_set else None,
            golden_set_id=variant.golden_set_id,
        )


class DraftTexts(BaseModel):
    task: str
    before: list[str]
    after: list[str]
    doubt: str


class VariantDetail(VariantState):
    drafts: list[DraftTexts]


class Variants(TeamAPI):
    @extend_schema(responses=page_of(VariantState))
    def get(self, request: Request, set_id: int) -> Response:
        variants = Variant.objects.filter(source__golden_set=get_object_or_404(GoldenSet, pk=set_id))
        variants = variants.select_related("source", "writer", "golden_set")
        return self.paged(variants, lambda variant: VariantState.of(variant).model_dump())

    @extend_schema(request=VariantSpec, responses={201: VariantState})
    def post(self, request: Request, set_id: int) -> Response:
        """Derive a set from this one's newest version."""
        source = get_object_or_404(GoldenSet, pk=set_id).newest()
        variant = derive_set(self.member, source, VariantSpec.parse(request.data))
        return Response(VariantState.of(variant).model_dump(), status=201)


class OneVariant(TeamAPI):
    @extend_schema(responses=VariantDetail)
    def get(self, request: Request, variant_id: int) -> Response:
        variant = get_object_or_404(Variant, pk=variant_id)
        drafts = [
            DraftTexts(task=draft.task.id, before=draft.before, after=draft.after, doubt=draft.doubt)
            for draft in (drafts_of(variant) if variant.writer else ())
        ]
        return Response(VariantDetail(**dict(VariantState.of(variant)), drafts=drafts).model_dump())


class AcceptDrafts(TeamAPI):
    @extend_schema(request=Acceptance, responses={201: VariantState})
    def post(self, request: Request, variant_id: int) -> Response:
        """Make a golden set of the drafts that a person has read."""
        variant = get_object_or_404(Variant, pk=variant_id)
        variant = accept_drafts(self.member, variant.pk, Acceptance.parse(request.data))
        return Response(VariantState.of(variant).model_dump(), status=201)
