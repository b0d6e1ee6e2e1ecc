import threading

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer
from django.test.testcases import QuietWSGIRequestHandler

from tests.shop import REFUND, as_http_agent, as_model, shop


@pytest.fixture
def web_process(transactional_db, settings):
    """The site on a real port, for agents that call their trial's tools."""
    server = ThreadedWSGIServer(("127.0.0.1", 0), QuietWSGIRequestHandler)
    server.set_app(WSGIHandler())
    settings.PUBLIC_URL = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield
    server.shutdown()
    server.server_close()


@pytest.fixture
def play(run, service, web_process):
    """Runs a scripted agent in the shop. Returns the report and the trials."""

    def play(agent, kind="model", tasks=(REFUND,), **changes):
        service.script = (as_model if kind == "model" else as_http_agent)(agent)
        settings = {"kind": "openai-chat", "model": "m"} if kind == "model" else {}
        report = run(list(tasks), settings, **{"environment": shop(), "checks": [], "trials": 1} | changes)
        return report, run.trials(report["id"])

    return play
