from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

PROBES = ("/healthz", "/metrics")
Handler = Callable[[HttpRequest], HttpResponse]


def admit_probes(get_response: Handler) -> Handler:
    """Load balancers and Prometheus call a container by its own name or address, not by the site's."""

    def handle(request: HttpRequest) -> HttpResponse:
        if request.path in PROBES:
            request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return handle
