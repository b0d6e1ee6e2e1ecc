import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseBase

HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=(), payment=(), usb=()",
}
_OVERRIDES = {"\u202d".encode(): b"[U+202D]", "\u202e".encode(): b"[U+202E]"}
# Tags and text areas match so that they are stepped over: a form must send back what it was given.
_SHOWN_OVERRIDE = re.compile(b"<textarea[^<]*|<[^>]*>|" + b"|".join(_OVERRIDES))


def harden(respond: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Adds the headers that Django has no setting for, and spells out direction overrides in pages.

    Escaping leaves those alone, and one in a name would turn the 19% after it into %91.
    """

    def hardened(request: HttpRequest) -> HttpResponseBase:
        response = respond(request)
        for name, value in HEADERS.items():
            response[name] = value
        is_page = response.get("Content-Type", "").startswith("text/html")
        if is_page and isinstance(response, HttpResponse) and any(o in response.content for o in _OVERRIDES):
            response.content = _SHOWN_OVERRIDE.sub(lambda m: _OVERRIDES.get(m[0], m[0]), response.content)
        return response

    return hardened
