"""What the OpenAPI schema says of every route: its errors, its paging and its pydantic models."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.openapi import AutoSchema
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from evalhub.api import Page, Pages, TeamAPI

REFERENCE = "#/components/schemas/{model}"
ERRORS = {
    "400": "Bad input. Nothing was stored.",
    "401": "No valid token.",
    "403": "The member lacks the role.",
    "404": "No such object in this team.",
    "409": "The object is not in a state that allows it.",
    "413": "The request is too large.",
    "415": "The body is of a type that the route does not take.",
    "503": "The database does not answer.",
    "507": "The disk is full.",
}
PAGE_SIZE = {"type": "integer", "minimum": 1, "maximum": Pages.max_page_size, "default": Pages.page_size}
PAGING = [
    {"in": "query", "name": "page_size", "schema": PAGE_SIZE},
    {"in": "query", "name": "cursor", "schema": {"type": "string"}, "description": "As it stands in `next`."},
]


class Problem(BaseModel):
    detail: str


class Operation(AutoSchema):
    def get_operation(self, *arguments: Any, **options: Any) -> Any:
        operation = super().get_operation(*arguments, **options)
        if not operation or not isinstance(self.view, TeamAPI):
            return operation
        operation["security"] = [{"token": []}]
        responses = operation["responses"]
        if isinstance(answer := self.get_response_serializers(), type) and issubclass(answer, Page):
            operation["parameters"] = [*operation.get("parameters", []), *PAGING]
        for status, response in responses.items():
            response["description"] = response["description"] or ERRORS.get(status, "Done.")
        problem = {"application/json": {"schema": self.resolve_serializer(Problem, "response").ref}}  # type: ignore[arg-type]
        for status, meaning in ERRORS.items():
            if "requestBody" in operation or status not in ("413", "415"):
                responses.setdefault(status, {"description": meaning, "content": problem})
        return operation

    def map_parsers(self) -> list[str]:
        """A route that takes files names its media types itself."""
        return ["application/json"]


class ModelStandIn(OpenApiSerializerExtension):
    """Described one at a time, two models of one name would pass for each other."""

    target_class = BaseModel
    match_subclasses = True
    priority = 1

    def get_name(self, auto_schema: Any, direction: str) -> str:
        return f"model{id(self.target)}{direction}"

    def map_serializer(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        return {"model": (self.target, "validation" if direction == "request" else "serialization")}


def describe_models(result: dict[str, Any], **context: Any) -> dict[str, Any]:
    """Replace the stand-ins, all at once."""
    models = {name: stand_in["model"] for name, stand_in in result["components"]["schemas"].items()}
    references, described = models_json_schema(list(models.values()), ref_template=REFERENCE)

    def replaced(part: Any) -> Any:
        if isinstance(part, list):
            return [replaced(item) for item in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return references[models[part["$ref"].rpartition("/")[2]]]
        return {key: replaced(item) for key, item in part.items()}

    result["paths"], result["components"]["schemas"] = replaced(result["paths"]), described["$defs"]
    return result
