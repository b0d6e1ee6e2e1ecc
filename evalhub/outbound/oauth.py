"""OAuth 2.0 client credentials (RFC 6749, section 4.4): the request for a token, and its reply."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from evalhub.outbound.client import Request
from evalhub.outbound.endpoints import OAuth
from evalhub.text import dump_json, json_or_text

GET_TOKEN = "Get a token"
USUAL_SECONDS = 3600  # For a server that does not say. A refusal renews the token sooner.
_HARMLESS = ("token_type", "expires_in", "ext_expires_in", "scope", "error", "error_description")


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    seconds: float

    @property
    def seconds_in_use(self) -> float:
        """It is renewed early, so that it cannot run out on its way."""
        return self.seconds - min(60, self.seconds / 4)


def basic_credentials(oauth: OAuth, secret: str) -> str:
    return base64.b64encode(f"{quote(oauth.client_id, safe='')}:{quote(secret, safe='')}".encode()).decode()


def token_request(oauth: OAuth, secret: str, ca: str | None) -> Request:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    fields = {"grant_type": "client_credentials"} | oauth.model_dump(
        include={"scope", "audience", "resource"}, exclude_none=True
    )
    if oauth.send == "basic":
        headers["Authorization"] = f"Basic {basic_credentials(oauth, secret)}"
    else:
        fields |= {"client_id": oauth.client_id, "client_secret": secret}
    return Request(oauth.url, headers, urlencode(fields), ca=ca, purpose=GET_TOKEN)


def read_token(text: str) -> Token | None:
    reply = _fields(text)
    token = reply.get("access_token")
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        return None
    try:
        seconds = float(reply["expires_in"])  # Some servers send it as text.
    except (KeyError, TypeError, ValueError, OverflowError):
        seconds = USUAL_SECONDS
    return Token(token, seconds if 0 < seconds < float("inf") else USUAL_SECONDS)


def without_tokens(text: str) -> str:
    """A token could be under any name, so only the fields known to hold none are shown."""
    shown = {key: value if key in _HARMLESS else "‹hidden›" for key, value in _fields(text).items()}
    return dump_json(shown) if shown else "‹not a JSON object›"


def _fields(text: str) -> dict[str, Any]:
    reply = json_or_text(text)
    return reply if isinstance(reply, dict) else {}
