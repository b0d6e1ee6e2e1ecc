"""The two long-running processes: the web server, which in embedded mode has a worker too, and the worker."""

import errno
import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from ipaddress import ip_network
from typing import Any

import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress import wasyncore

from evalhub.celery import app
from evalhub.cli.local import Stack, announce, own_data_folder
from evalhub.cli.locks import lock
from evalhub.cli.project import django_project, migrate
from evalhub.cli.rest import Hub
from evalhub.cli.terminal import tell
from evalhub.demo.tour import demo_agent, load_tour
from evalhub.errors import Refusal
from evalhub.files.limits import MAX_FILE_BYTES
from evalhub.operations.oversize import Channel

WEB_THREADS = 8
# A Celery task only hands a campaign to the engine's event loop, so a few threads serve any number of slots.
WORKER_OPTIONS = {
    "pool": "threads",
    "concurrency": 4,
    "without_gossip": True,
    "without_mingle": True,
    "without_heartbeat": True,
}


def serve(host: str, port: int, *, demo: bool, temporary: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_data_folder = not os.environ.get("DATABASE_URL")
    # The parts stop in reverse order, so the worker drains while all that it calls still answers.
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        if has_data_folder and not parts.enter_context(own_data_folder(temporary)):
            return
        listener = parts.enter_context(_listen(host, port))
        os.environ |= {"EVALHUB_HOST": host, "EVALHUB_PORT": str(listener.getsockname()[1])}
        parts.enter_context(django_project())
        if demo:
            settings.IS_DEMO = True
            _allow_demo_agent()
        migrate()
        members = import_module("evalhub.teams.members")  # Its models need Django loaded.

        url = _local_url(listener)
        token = members.local_token() if has_data_folder or demo else ""
        parts.enter_context(import_module("campaigns.operations.traffic").counting_requests())
        web = parts.enter_context(_web_server(listener))
        agent_url = parts.enter_context(demo_agent()) if demo else ""
        if settings.EMBEDDED:
            parts.enter_context(_worker_thread())
        if has_data_folder:
            parts.enter_context(announce(Stack(url, settings.PUBLIC_URL, token, os.getpid(), temporary)))
        if not temporary:
            print(f"EvalHub is at {settings.PUBLIC_URL}", flush=True)
            if link := members.first_admin_link():
                print(f"Make the first admin with this link, which works once:\n{link}", flush=True)
        _load_for_good(settings.ROOT_URLCONF)
        web.start()  # Last, as /healthz says that everything is ready.
        if demo:
            page = load_tour(Hub(lambda: (url, token), is_local=True), agent_url)
            print(f"The demo's campaign, on a scripted agent with simulated costs: {page}", flush=True)

        while not temporary:
            time.sleep(0.2)  # A signal that another thread takes is handled only when this one wakes.
        # The last command stops a temporary stack. This watch is for when that command was killed.
        with lock("commands", poll=1):
            parts.close()


def work() -> None:
    with django_project():
        if settings.EMBEDDED:
            raise Refusal(
                "A worker is for server mode: set DATABASE_URL and REDIS_URL. "
                "Without them, `evalhub serve` works off trials itself."
            )
        migrate()
        os.environ["CELERY_SKIP_CHECKS"] = "1"  # They would load every page's code into a worker.
        worker = app.Worker(quiet=True, redirect_stdouts=False, **WORKER_OPTIONS)
        _load_for_good("campaigns.tasks")
        tell(f"The worker is ready, with {settings.WORKER_SLOTS} slots.")
        worker.start()
    raise SystemExit(worker.exitcode)


def _load_for_good(module: str) -> None:
    """Else each full collection of garbage would stop all trials to go through the loaded code."""
    import_module(module)
    gc.freeze()


def _allow_demo_agent() -> None:
    if not settings.ALLOWED_NETWORKS and "EVALHUB_ALLOWED_NETWORKS" not in os.environ:
        settings.ALLOWED_NETWORKS = [ip_network("127.0.0.1/32")]
        tell("For the demo, agents may live on 127.0.0.1. EVALHUB_ALLOWED_NETWORKS overrides this.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Refusal(f"Port {port} is in use on {host}. Choose another with --port.") from None
        raise Refusal(f"Cannot listen on {host}, port {port}: {error}.") from None


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _web_server(listener: socket.socket) -> Iterator[threading.Thread]:
    """Yields its thread, not yet started."""
    connections: dict[int, Any] = {}
    server = waitress.create_server(
        get_wsgi_application(),
        map=connections,
        sockets=[listener],
        threads=WEB_THREADS,
        connection_limit=1000,
        max_request_body_size=MAX_FILE_BYTES,
        asyncore_use_poll=True,
        url_scheme=settings.PUBLIC_URL.partition(":")[0],
        clear_untrusted_proxy_headers=False,  # settings.PROXIES says how much of them to believe.
        ident="EvalHub",
    )
    server.channel_class = Channel
    thread = threading.Thread(target=server.run, name="web", daemon=True)
    try:
        yield thread
    finally:
        server.task_dispatcher.shutdown()  # Lets the requests under way finish.
        if thread.is_alive():
            # In the server's own thread, and before the next stack may want the port.
            server.trigger.pull_trigger(lambda: wasyncore.close_all(connections))
            thread.join(5)


@contextmanager
def _worker_thread() -> Iterator[None]:
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    ready = threading.Event()
    worker = app.WorkController(ready_callback=lambda consumer: ready.set(), **WORKER_OPTIONS)
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    try:
        if not ready.wait(60):
            raise Refusal("The worker did not start.")
        yield
    finally:
        worker.stop()
