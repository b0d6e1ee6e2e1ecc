"""What `serve --demo` shows. It is loaded through the REST API, as any user's script would load it."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from evalhub.cli.rest import Hub
from evalhub.cli.terminal import tell
from evalhub.datadir import data_dir
from evalhub.demo.agent import SECOND_VERSION_PATH, serve_agent
from evalhub.demo.consistency import close_the_gap
from evalhub.demo.environment import shop_environment
from evalhub.demo.judge import judge_spec
from evalhub.demo.loaded import remember, wait_until_finished
from evalhub.demo.reviewer import review_in_part
from evalhub.demo.traffic import send_traffic, watch_traffic

CAMPAIGN = "Demo: shop support"
GOLDEN_SET = "Demo: shop support tasks"
TASKS = Path(__file__).with_name("tasks.yaml")


@contextmanager
def demo_agent() -> Iterator[str]:
    """Yields the agent's URL. It keeps its port from one start to the next, as stored campaigns name it."""
    kept = data_dir() / "demo.port"
    with ExitStack() as running:
        try:
            port = running.enter_context(serve_agent(int(kept.read_text()) if kept.exists() else 0))
            kept.write_text(str(port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            port = running.enter_context(serve_agent(0))
            tell(f"Port {kept.read_text()} is in use, so this time the scripted agent is on port {port}.")
        yield f"http://127.0.0.1:{port}/"


def campaign_spec(agent_url: str) -> dict[str, Any]:
    return {
        "name": CAMPAIGN,
        "golden_set": GOLDEN_SET,
        "trials": 8,
        "concurrency": 16,
        "agent": {"name": "Scripted shop agent", "version": "1.0", "kind": "http", "url": agent_url},
        "checks": [
            {"type": "contains"},
            {"type": "max_steps", "value": 6},
        ],
        "environment": shop_environment(),
        "judges": [judge_spec(agent_url)],
    }


def start_second_version(hub: Hub, agent_url: str) -> dict[str, Any]:
    """Version 2.0 has the better mean and the worse pass^k: it mends old faults, and takes a shortcut."""
    spec = campaign_spec(agent_url)
    spec["agent"] |= {"version": "2.0", "url": agent_url + SECOND_VERSION_PATH}
    return dict(hub.post("campaigns/", spec))


def request_release(hub: Hub, campaign: dict[str, Any]) -> None:
    """It waits for the visitor, as the first admin is an approver too."""
    note = "Simulated request: version 2.0 passes more tries than 1.0, so we would like to ship it."
    asked = {"agent": campaign["agent_name"], "version": campaign["agent_version"], "note": note}
    remember(second=campaign["id"], release=hub.post("releases/", asked)["id"])


def _load_the_rest(hub: Hub, campaign_id: int, agent_url: str) -> None:
    """Long runs start as late as they can, as they slow down all that the tour's pages wait for."""
    is_finished = wait_until_finished(hub, campaign_id)
    send_traffic(hub, campaign_spec(agent_url), TASKS)
    if is_finished:
        review_in_part(hub, campaign_id)
    request_release(hub, start_second_version(hub, agent_url))
    if is_finished:
        close_the_gap(hub, campaign_id, agent_url)
        hub.post(f"campaigns/{campaign_id}/health/", {})
        # The other conditions are left for the visitor to try.
        hub.post(f"campaigns/{campaign_id}/stress/", {"conditions": ["fault:error"]})
    watch_traffic(hub, campaign_spec(agent_url))


def load_tour(hub: Hub, agent_url: str) -> str:
    """Start the demo's campaign, unless an earlier start did. Returns the address of its page."""
    # The demo's is among a team's first campaigns, or else is loaded once more.
    earlier = [c for c in hub.get("campaigns/?page_size=1000")["results"] if c["name"] == CAMPAIGN]
    if earlier:
        campaign = earlier[0]
    else:
        hub.upload("golden-sets/", TASKS, name=GOLDEN_SET)
        campaign = hub.post("campaigns/", campaign_spec(agent_url))
        remember(first=campaign["id"])
        _load_the_rest(hub, campaign["id"], agent_url)
    return str(hub.get(f"campaigns/{campaign['id']}/")["url"])
