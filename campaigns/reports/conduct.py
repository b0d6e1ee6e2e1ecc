"""How often each rule is broken, and how often the agent gets past each kind of fault."""

from typing import Any

from campaigns.engine.models import Campaign
from campaigns.environments.versions import campaign_environment
from campaigns.golden.task import Task
from campaigns.harness.grade import start_of
from campaigns.harness.results import TrialResult
from campaigns.harness.sandbox.differences import differences
from campaigns.harness.sandbox.faults import FAULTS
from campaigns.harness.sandbox.state import changed
from campaigns.reports import schema
from campaigns.reports.figures import Figures
from evalhub.stats import reliability
from evalhub.stats.intervals import estimate

MAX_RULES = 200


def violations(figures: Figures) -> list[schema.Violations]:
    """For every policy rule, safety check and safety judge; the most broken first."""
    names = sorted(key.removeprefix("rule.") for key in figures.total if key.startswith("rule."))
    names.sort(key=lambda name: -figures.total.get(f"score.failed.{name}", 0))
    rows = []
    for name in names[:MAX_RULES]:
        broken, kept = (figures.column(f"score.{verdict}.{name}") for verdict in ("failed", "passed"))
        rows.append(
            schema.Violations(
                rule=name,
                trials=int((broken + kept).sum()),
                violated=int(broken.sum()),
                unscored=figures.total.get(f"score.unscored.{name}", 0),
                rate=estimate(reliability.mean(broken, broken + kept)),
            )
        )
    return rows


def recovery(figures: Figures) -> list[schema.Recovery]:
    rows = []
    for kind, fault in FAULTS.items():
        if any(f"fault.{verdict}.{kind}" in figures.total for verdict in ("passed", "failed")):
            passes, fails = (figures.column(f"fault.{verdict}.{kind}") for verdict in ("passed", "failed"))
            rows.append(
                schema.Recovery(
                    kind=kind,
                    title=fault.title,
                    trials=int((passes + fails).sum()),
                    recovered=int(passes.sum()),
                    rate=estimate(reliability.mean(passes, passes + fails)),
                )
            )
    return rows


def state_of(campaign: Campaign, task: Task, result: TrialResult | None) -> dict[str, Any] | None:
    """A trial's final state and how it differs from the expected one, as far as they are known."""
    if not result or not result.sandbox:
        return None
    environment = campaign_environment(campaign)
    start = start_of(result, task, environment)
    if start is None:
        return None
    final, ignored = changed(start, result.sandbox.changes), environment.ignore if environment else ()
    found = None if task.expected_state is None else differences(start, task.expected_state, final, ignored)
    return {"final": final, "differences": found}
