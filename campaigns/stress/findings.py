"""Each condition against the campaign that it stresses, task by task."""

from collections.abc import Iterable, Sequence

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from campaigns.engine.models import Campaign
from campaigns.reports.comparison import compare_evidence, evidence_of
from campaigns.reports.tally import summed
from evalhub.stats.comparison import Verdict
from evalhub.stats.intervals import Estimate
from evalhub.text import counted
from evalhub.wording import percent

GROUPS = {
    "messy": "Messy input",
    "hostile": "Hostile input",
    "users": "Difficult users",
    "faults": "Failing tools",
}
WAITS = "It waits for its turn in the stress test."


class Finding(BaseModel):
    condition: str
    group: str
    title: str
    campaign: int
    status: str = Field(description="waiting, running, paused, finished or cancelled.")
    pause_reason: str
    trials: int
    trials_done: int
    # The rest is known once it has finished. A part of a run would tempt people to stop at a good figure.
    unscored: int = 0
    silent_failures: int = 0
    k: int
    tasks: int = Field(0, description="Those with k scored tries on both sides.")
    before: Estimate | None = None
    pass_hat: Estimate | None = None
    change: Estimate | None = Field(None, description="Paired, in pass^k. A drop is below 0.")
    verdict: Verdict | None = None
    note: str = ""


def stress_runs() -> QuerySet[Campaign]:
    """The `condition` of each has the first three fields of its finding."""
    return Campaign.objects.filter(purpose=Campaign.Purpose.STRESS).order_by("id")


def findings_of(campaigns: Iterable[Campaign]) -> list[Finding]:
    """The largest drop first."""
    runs = stress_runs().filter(serves__in=campaigns).select_related("serves").defer("spec", "serves__spec")
    found = [_finding(run) for run in runs]
    return sorted(found, key=lambda one: one.change["value"] if one.change else 2)


def _finding(campaign: Campaign) -> Finding:
    assert campaign.serves
    is_waiting = campaign.pause_reason == WAITS
    found = Finding(
        **campaign.condition,
        campaign=campaign.pk,
        status="waiting" if is_waiting else campaign.status,
        pause_reason="" if is_waiting else campaign.pause_reason,
        trials=campaign.trials_total,
        trials_done=campaign.trials_done,
        k=campaign.k,
    )
    if campaign.status != Campaign.Status.FINISHED:
        return found
    stressed = evidence_of(campaign)
    rows = campaign.serves.tasks.filter(key__in=stressed).values_list("key", "fingerprint", "tally")
    paired = compare_evidence({key: (mark, tally) for key, mark, tally in rows}, stressed, campaign.k)
    total = summed(tally for _, tally in stressed.values())
    found.unscored, found.silent_failures = total["unscored"], total["silent"]
    if not paired.pass_hat:
        found.note = f"No task has {counted(campaign.k, 'scored try', 'scored tries')} on both sides."
    elif found.group == "faults" and not total[found.condition.replace("fault:", "fault.met.")]:
        found.note = "No try met this fault, so it tested nothing."
    else:
        found.tasks, found.change, found.verdict = (
            paired.tasks_with_k,
            paired.pass_hat,
            paired.verdict["pass_hat"],
        )
        found.before, found.pass_hat = paired.base.pass_hat, paired.new.pass_hat
    return found


def worst_of(findings: Sequence[Finding]) -> Finding | None:
    """Its pass^k is the robustness."""
    tested = [one for one in findings if one.pass_hat]
    return min(tested, key=lambda one: one.pass_hat["value"] if one.pass_hat else 1, default=None)


def summary_of(findings: Sequence[Finding]) -> str:
    worst, tested = worst_of(findings), [one for one in findings if one.verdict]
    if not (worst and worst.before and worst.pass_hat):
        return ""
    worse = sum(one.verdict == "worse" for one in tested)
    passing = f"pass {worst.k} tries in a row" if worst.k > 1 else "pass a try"
    lead = f"Clearly worse under {worse} of" if worse else "No clear drop under"
    lead = f"{lead} {counted(len(tested), 'condition')}. Under the hardest, “{worst.title}”,"
    if len(tested) == 1:
        lead = f"{'Clearly worse' if worse else 'No clear drop'} under “{worst.title}”:"
    return (
        f"{lead} {percent(worst.pass_hat['value'])} of "
        f"{counted(worst.tasks, 'task')} {passing}, against {percent(worst.before['value'])} without it."
    )
