from typing import Annotated

from pydantic import SerializeAsAny

from campaigns.harness.agents.a2a import A2AAgent
from campaigns.harness.agents.base import Agent
from campaigns.harness.agents.http import HttpAgent
from campaigns.harness.agents.model import ModelAgent
from campaigns.harness.agents.python import PythonAgent
from campaigns.harness.agents.useless import UselessAgent
from evalhub.outbound.protocols import PROTOCOLS
from evalhub.schema import Schema, one_of

AGENTS: dict[str, type[Schema]] = {"http": HttpAgent, **dict.fromkeys(PROTOCOLS, ModelAgent), "a2a": A2AAgent}
KIND_TITLES = {
    "http": "Your own service",
    **{kind: protocol.title for kind, protocol in PROTOCOLS.items()},
    "a2a": "A2A",
}

# No page can call a function, so that kind comes only from a campaign file. Health probes are useless.
AnyAgent = Annotated[
    SerializeAsAny[Agent], one_of(AGENTS | {"python": PythonAgent, "useless": UselessAgent}, "kind")
]
