"""OpenID Connect's code flow with PKCE, by Authlib. Slow to import, so `sso` loads it on first use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest
from joserfc.errors import JoseError

from evalhub.errors import Refusal
from evalhub.text import shorten, storable_json

log = logging.getLogger(__name__)

SECONDS = 10


@contextmanager
def _client() -> Iterator[Any]:
    """A new one each time, so that changed keys and endpoints are never stale."""
    name = settings.OIDC_NAME
    try:
        yield OAuth().register(
            "sso",
            client_id=settings.OIDC_CLIENT_ID,
            client_secret=settings.OIDC_CLIENT_SECRET,
            server_metadata_url=f"{settings.OIDC_ISSUER}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email profile",
                "code_challenge_method": "S256",
                "default_timeout": SECONDS,
            },
        )
    except (AuthlibBaseError, JoseError) as error:
        raise Refusal(f"Signing in with {name} failed: {shorten(str(error), 200)}") from None
    except (requests.RequestException, RuntimeError, LookupError, ValueError) as error:
        log.error("The provider at %s gave no usable answer: %r", settings.OIDC_ISSUER, error)
        raise Refusal(f"EvalHub got no usable answer from {name}. The server's log has the cause.") from None


def login_url(request: HttpRequest, state: str, **demands: str) -> str:
    callback = f"{settings.PUBLIC_URL}/sso/callback/"
    with _client() as client:
        return client.authorize_redirect(request, callback, state=state, **demands).url


def claims_of_callback(request: HttpRequest) -> dict[str, Any]:
    """The ID token's, once its signature, issuer, audience, nonce and expiry have been checked."""
    with _client() as client:
        token = client.authorize_access_token(request)
        if "id_token" not in token:
            raise ValueError("it sent no ID token")
        claims = dict(token["userinfo"])
        if "email" not in claims and "userinfo_endpoint" in client.server_metadata:
            profile = client.userinfo(token=token)
            claims |= {name: profile[name] for name in ("email", "email_verified", "name") if name in profile}
        return storable_json(claims)
