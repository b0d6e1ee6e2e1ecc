from typing import Annotated

from pydantic import SerializeAsAny

from campaigns.harness.checks.base import Check
from evalhub.schema import Schema, one_of

CHECKS: dict[str, type[Schema]] = {}

AnyCheck = Annotated[SerializeAsAny[Check], one_of(CHECKS, "type")]
