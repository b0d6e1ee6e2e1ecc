from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from evalhub.transcripts.messages import Message, Usage

Thumbs = Literal["up", "down"]


@dataclass
class Recording:
    """One whole conversation as its source tells it. None means not known, which is not the same as 0."""

    key: str  # The conversation's id, or else its trace's.
    messages: list[Message]
    started_at: datetime
    ended_at: datetime
    agent_name: str = ""
    agent_version: str = ""
    end_user: str = ""  # Their id, which is stored only as a digest.
    model: str = ""
    usage: Usage | None = None
    cost: float | None = None
    seconds: float | None = None  # The agent's own time, without the user's.
    error: str = ""  # Why the agent failed to answer, if it did.
    tools: list[dict[str, Any]] = field(default_factory=list)  # Each {"name", "description", "parameters"}.
    thumbs: Thumbs | None = None
    is_handed_off: bool = False
    is_simulated: bool = False
    is_sealed: bool = False  # Its personal data, key and end user are digests already.
