"""What every REST route stands on."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.db.models import QuerySet
from pydantic import BaseModel, create_model
from rest_framework.pagination import CursorPagination
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.permissions import SAFE_METHODS
from rest_framework.response import Response
from rest_framework.views import APIView

from evalhub.errors import Conflict, Refusal
from evalhub.teams.access import demand
from evalhub.teams.models import Ability, Membership
from evalhub.text import load_json


class StorableJSONParser(JSONParser):
    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise RequestDataTooBig
        try:
            return load_json(body)
        except ValueError as error:
            raise Refusal(f"The request is not valid JSON: {error}.") from None


def why_too_large(error: Exception) -> str | None:
    """The limit that Django refused a request for, if it did."""
    limits: dict[type, str] = {
        RequestDataTooBig: f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MB",
        TooManyFieldsSent: f"{settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields",
        TooManyFilesSent: f"{settings.DATA_UPLOAD_MAX_NUMBER_FILES} files; send more as one zip",
    }
    limit = limits.get(type(error))
    return limit and f"The request is larger than the limit of {limit}."


class Pages(CursorPagination):
    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


class TeamAPI(APIView):
    """A route for the token's team. Errors are `{"detail": TEXT}`."""

    read = Ability.VIEW
    write = Ability.EDIT
    is_for_sending = False  # Whether a token that is limited to sending may post here.
    parser_classes = [StorableJSONParser, MultiPartParser]
    member: Membership

    def check_permissions(self, request: Any) -> None:
        self.member = request.member
        if request.token.only_sends and not (self.is_for_sending and request.method == "POST"):
            raise PermissionDenied("This token can only send conversations and signals.")
        demand(self.member, self.read if request.method in SAFE_METHODS else self.write)

    def handle_exception(self, exc: Exception) -> Response:
        if excess := why_too_large(exc):
            return Response({"detail": excess}, 413)
        for kind, status in [(Conflict, 409), (Refusal, 400), (PermissionDenied, 403)]:
            if isinstance(exc, kind):
                return Response({"detail": str(exc)}, status)
        return super().handle_exception(exc)

    def paged(self, rows: QuerySet[Any], show: Callable[[Any], Any], order: str = "id") -> Response:
        pages = Pages()
        pages.ordering = order
        page = pages.paginate_queryset(rows, self.request) or []
        return Response({"results": [show(row) for row in page], "next": pages.get_next_link()})


class Created(BaseModel):
    id: int


class Page(BaseModel):
    next: str | None


@cache
def page_of(item: Any) -> type[BaseModel]:
    """The shape of a paged list, for the OpenAPI schema."""
    return create_model(f"{item.__name__}Page", __base__=Page, results=(list[item], ...))
