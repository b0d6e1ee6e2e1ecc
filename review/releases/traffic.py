"""Shadow runs as evidence. A signer is shown every one of the version, and no rule looks at any."""

from typing import Any

from campaigns.production.shadow.findings import Shadow, shadow_runs
from evalhub.text import counted
from review.releases.models import Release

Line = dict[str, Any]

_TOOLS = {
    "recording": "Tools answered from the recording",
    "environment": "Tools answered from an environment",
    "own": "It called its own tools",
}


def shadows_of(release: Release) -> list[Shadow]:
    runs = shadow_runs().filter(
        candidate__agent_name=release.agent_name, candidate__agent_version=release.agent_version
    )
    return [Shadow.of(run) for run in runs.order_by("id")]


def shadow_line(found: Shadow) -> Line:
    """Of one that has not ended there are no figures, which would change while a signer reads."""
    how = (
        f"{counted(found.conversations, 'conversation')} of {found.production}, drawn at random from "
        f"{found.drawn_from:,}, {counted(found.k, 'try')} each. {_TOOLS[found.tools]}. "
        f"Both sides were graded by {', '.join(found.graders)}."
    )
    line = {"id": found.id, "how": how, "is_simulated": found.is_simulated, "has_ended": found.has_ended}
    if not found.has_ended:
        return line | {"summary": "It has not ended."}
    own = found.model_dump(include={"summary", "caveats", "unrecorded", "digest", "campaign", "base"})
    return line | own | {"verdict": found.verdict, "change": found.comparison.mean}


def later_shadows(release: Release, signed: list[Line]) -> list[Line]:
    """Those that have begun or ended since."""
    known = {(line["id"], line["has_ended"]) for line in signed}
    return [shadow_line(found) for found in shadows_of(release) if (found.id, found.has_ended) not in known]


def _telling(lines: list[Line]) -> list[Line]:
    return [line for line in lines if line.get("change")]


def has_met_real_traffic(lines: list[Line]) -> bool:
    return any(not line["is_simulated"] for line in _telling(lines))


def traffic_answer(lines: list[Line]) -> str:
    telling = [line for line in _telling(lines) if not line["is_simulated"]] or _telling(lines)
    if not telling:
        shadow = " No shadow run has a result." if lines else ""
        return f"No. Every try was a test that EvalHub ran.{shadow}"
    last = telling[-1]
    lead = "No, only on simulated traffic," if last["is_simulated"] else "Yes,"
    runs = "a shadow run." if len(telling) == 1 else f"{len(telling)} shadow runs. The latest:"
    stopped = counted(last["unrecorded"], "try")
    unrecorded = f" {stopped} stopped at a call that was never recorded." if last["unrecorded"] else ""
    return f"{lead} in {runs} {last['summary']}{unrecorded}"


def traffic_cautions(lines: list[Line]) -> list[str]:
    worse = [line for line in _telling(lines) if line["verdict"] == "worse"]
    return [
        *(f"Shadow run #{line['id']}, which no rule looks at: {line['summary']}" for line in worse),
        *(f"Shadow run #{line['id']} has not ended." for line in lines if not line["has_ended"]),
    ]
