"""Where a call goes, and which secrets go with it."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, StringConstraints, field_validator
from yarl import URL

from evalhub.schema import ADVANCED, Schema

SECRET_NAME = r"[A-Za-z0-9_-]{1,100}"
_SECRET_IN_HEADER = re.compile(r"\{\{\s*secrets\.(" + SECRET_NAME + r")\s*\}\}")
_CREDENTIAL_HEADER = re.compile(r"authorization|cookie|.*(api[-_]?key|token|secret|subscription-key)", re.I)


class SecretRef(NamedTuple):
    name: str
    origin: str


Secrets = Mapping[SecretRef, str]


def origin_of(url: str) -> str:
    """Scheme, host and port. Raises ValueError for what we cannot call."""
    try:
        parsed = URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and parsed.host.encode("idna")
    except ValueError:
        usable = False
    if not usable or len(url) > 2000 or re.search(r"[\s\x00-\x1f]", url):
        raise ValueError("must be an address that starts with http:// or https://")
    if parsed.user or parsed.password:
        raise ValueError("must not hold a user name or password; use a secret")
    return str(parsed.origin())


def _callable_url(url: str) -> str:
    origin_of(url.strip())
    return url.strip()


Url = Annotated[str, AfterValidator(_callable_url)]
SecretName = Annotated[str, StringConstraints(pattern=f"^{SECRET_NAME}$")]


class Endpoint(Schema):
    url: Url = Field(title="URL")
    secret: SecretName | None = Field(None, title="Key", description="One of the team's secrets.")
    headers: dict[str, str] = Field(
        {},
        description="One a line. A value can name a secret: X-Api-Key: {{ secrets.NAME }}",
        json_schema_extra=ADVANCED,
    )
    timeout: float = Field(
        120, gt=0, le=3600, description="Seconds for one reply.", json_schema_extra=ADVANCED
    )

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
                raise ValueError(f"{name!r} is not a header that HTTP can carry")
            if _CREDENTIAL_HEADER.fullmatch(name) and not _SECRET_IN_HEADER.search(value):
                raise ValueError(
                    f"anyone could read {name} here; save it as a secret and write {{{{ secrets.NAME }}}}"
                )
        return headers

    def secret_refs(self) -> list[SecretRef]:
        names = [name for value in self.headers.values() for name in _SECRET_IN_HEADER.findall(value)]
        return [SecretRef(name, origin_of(self.url)) for name in (self.secret, *names) if name]

    def key_header(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def headers_with(self, secrets: Secrets) -> dict[str, str]:
        values = {ref.name: secrets[ref] for ref in self.secret_refs()}
        own = {
            name: _SECRET_IN_HEADER.sub(lambda m: values[m[1]], text) for name, text in self.headers.items()
        }
        return (self.key_header(values[self.secret]) if self.secret else {}) | own
