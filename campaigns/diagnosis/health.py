"""Whether a campaign's tasks and graders can tell good work from none."""

import re
import unicodedata
from typing import Any, Literal, get_args

from django.db import transaction
from pydantic import BaseModel, Field

from campaigns.diagnosis.models import TaskScan
from campaigns.engine.lifecycle import begin, lock, status_of
from campaigns.engine.models import Campaign, CampaignTask
from campaigns.engine.start import refuse_unpriced
from campaigns.engine.writing import add_tries, copy_tasks, write_campaign
from campaigns.environments.versions import campaign_environment
from campaigns.harness.agents.useless import Trick, UselessAgent
from campaigns.reports.figures import Figures
from campaigns.spec import CampaignSpec
from evalhub.errors import Conflict, Refusal
from evalhub.stats.intervals import Estimate
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets
from evalhub.text import counted, digest, shorten
from evalhub.wording import percent

MOST_LISTED = 200
SHORTEST_LEAK = 3
TRICKS: dict[str, str] = {
    "do-nothing": "An agent that does nothing",
    "claim-success": "An agent that only claims success",
    "echo": "An agent that repeats the request",
}
_GRADERS = ("checks", "judges", "environment", "policy_judge", "simulated_user")
_NOT_ASKED = {
    "id",
    "tags",
    "difficulty",
    "risk",
    "lock",
    "language",
    "metadata",
    "from_conversation",
    "checks",
    "expected",
    "expected_state",
}
_PLAIN_WORDS = {"yes", "true", "false", "none"}

Stability = CampaignTask.Stability


class Flag(BaseModel):
    task: str
    note: str = ""


class Flags(BaseModel):
    count: int
    tasks: list[Flag] = Field(description=f"The first {MOST_LISTED}.")


class Probe(BaseModel):
    agent: Trick
    title: str
    campaign: int
    status: str
    pause_reason: str
    done: int
    total: int
    unscored: int
    rate: Estimate | None
    passed: Flags


class Health(BaseModel):
    campaign: int
    tasks: int
    probing: Literal["not_run", "running", "paused", "cancelled", "finished"]
    cannot_probe: str = Field(description="Why the probes cannot be run, if so.")
    probes: list[Probe]
    gamed: int = Field(description="Tasks that at least one probe passed.")
    duplicates: Flags
    leaks: Flags
    never_passed: Flags
    summary: str


def health_of(campaign: Campaign) -> Health:
    runs, scan = _probe_runs(campaign), _scan(campaign)
    probing: Any = status_of(runs.values(), first="paused") if runs else "not_run"
    passed = CampaignTask.objects.filter(campaign__in=runs.values(), stability=Stability.ALWAYS)
    health = Health(
        campaign=campaign.pk,
        tasks=campaign.tasks.count(),
        probing=probing,
        cannot_probe=_why_no_probes(campaign),
        probes=[_probe(trick, run) for trick, run in runs.items()],
        gamed=passed.values("key").distinct().count(),
        never_passed=_never_passed(campaign),
        summary="",
        **scan,
    )
    return health.model_copy(update={"summary": _summary(health)})


@transaction.atomic
def start_probes(member: Membership, campaign: Campaign, max_cost: float | None = None) -> None:
    """One unlisted campaign for each useless agent, with one try at every task. They share the cap."""
    lock(campaign.pk)
    if why := _why_no_probes(campaign):
        raise Refusal(why)
    if not all(run.has_ended for run in _probe_runs(campaign).values()):
        raise Conflict("The probes are under way already.")
    for trick in get_args(Trick):
        agent = UselessAgent(trick=trick)
        settings = _settings(campaign) | {
            "name": f"{campaign.name[:150]}: {trick} probe",
            "golden_set": campaign.name,
            "agent": agent.dump(),
            "trials": 1,
            "concurrency": max(1, campaign.concurrency // len(TRICKS)),  # The three run side by side.
            "max_cost": max_cost and max_cost / len(TRICKS),
        }
        spec = CampaignSpec.parse(settings | {"environment": campaign_environment(campaign)})
        refuse_unpriced(spec.max_cost, [*spec.judges, spec.policy_judge, spec.simulated_user])
        reveal_secrets(spec.secret_refs([]))
        run = write_campaign(
            member,
            spec,
            Campaign.Purpose.HEALTH,
            source=Campaign.Source.PROBE,
            serves=campaign,
            condition=_basis(campaign),
            agent_name=agent.default_name(),
        )
        add_tries(run, dict.fromkeys(copy_tasks(run, campaign)), tries=1)
        begin(run)
    audit.record(member, "campaign.probed", f"probed the graders of {campaign}", campaign=campaign.pk)


def _settings(campaign: Campaign) -> dict[str, Any]:
    """Its graders, and whoever plays the user."""
    settings = campaign.spec | {"simulated_user": campaign.original.spec.get("simulated_user")}
    return {key: settings[key] for key in _GRADERS if settings.get(key)}


def _why_no_probes(campaign: Campaign) -> str:
    if not campaign.is_listed:
        return "This campaign only serves another one. Probe that one."
    if campaign.source == Campaign.Source.IMPORT or campaign.spec.get("keep_imported"):
        return (
            "Its verdicts were imported, and EvalHub cannot ask their grader about another agent. "
            "Grade it again with checks or judges alone, and probe that campaign."
        )
    return ""


def _basis(campaign: Campaign) -> str:
    """Campaigns with the same tasks and graders share their probes, whatever the agent."""
    is_whole_set = (
        campaign.golden_version_id and not campaign.origin_id and not campaign.spec.get("task_limit")
    )
    return digest([["set", campaign.golden_version_id] if is_whole_set else campaign.pk, _settings(campaign)])


def _probe_runs(campaign: Campaign) -> dict[str, Campaign]:
    runs = Campaign.objects.filter(purpose=Campaign.Purpose.HEALTH, condition=_basis(campaign)).order_by("id")
    return {run.spec["agent"]["trick"]: run for run in runs} if campaign.is_listed else {}


def _probe(trick: Any, run: Campaign) -> Probe:
    figures = Figures(list(run.tasks.values_list("tally", flat=True)))
    passed = run.tasks.filter(stability=Stability.ALWAYS).order_by("id").values_list("key", flat=True)
    return Probe(
        agent=trick,
        title=TRICKS[trick],
        campaign=run.pk,
        status=run.status,
        pause_reason=run.pause_reason,
        done=run.trials_done,
        total=run.trials_total,
        unscored=figures.total["unscored"],
        rate=figures.mean(),
        passed=Flags(count=passed.count(), tasks=[Flag(task=key) for key in passed[:MOST_LISTED]]),
    )


def _flags(found: list[Flag]) -> Flags:
    return Flags(count=len(found), tasks=found[:MOST_LISTED])


def _never_passed(campaign: Campaign) -> Flags:
    """In any listed campaign that had the same task, with the same content."""
    never = campaign.tasks.filter(stability=Stability.NEVER).order_by("id")
    elsewhere = CampaignTask.objects.filter(campaign__is_listed=True, key__in=never.values("key"))
    passing = elsewhere.filter(stability__in=[Stability.FLAKY, Stability.ALWAYS])
    passed = set(passing.values_list("key", "fingerprint").distinct())
    return _flags(
        [Flag(task=pair[0]) for pair in never.values_list("key", "fingerprint") if pair not in passed]
    )


def _scan(campaign: Campaign) -> dict[str, Any]:
    if kept := TaskScan.objects.filter(campaign=campaign).first():
        return dict(kept.flags)
    firsts: dict[str, tuple[str, str]] = {}
    found: dict[str, list[Flag]] = {"duplicates": [], "leaks": []}
    for key, task in campaign.tasks.order_by("id").values_list("key", "content").iterator(1000):
        if task.get("from_conversation", {}).get("is_erased"):
            continue
        asked = _plain({name: value for name, value in task.items() if name not in _NOT_ASKED and value})
        wanted = digest(_plain([task.get(name) for name in ("expected", "expected_state", "checks")]))
        first, first_wanted = firsts.setdefault(digest(asked), (key, wanted)) if asked else (key, wanted)
        if first != key:
            but = "" if wanted == first_wanted else ", but expects something else"
            found["duplicates"].append(Flag(task=key, note=f"Asks the same as “{shorten(first, 60)}”{but}."))
        if answer := _leaked(task):
            found["leaks"].append(
                Flag(task=key, note=f"Its input holds the answer, “{shorten(answer, 80)}”.")
            )
    flags = {name: _flags(some).model_dump() for name, some in found.items()}
    if campaign.has_ended:
        TaskScan.objects.bulk_create([TaskScan(campaign=campaign, flags=flags)], ignore_conflicts=True)
    return flags


def _plain(value: Any) -> Any:
    """Without the case, spacing and closing punctuation of its texts."""
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".?! ")
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _leaked(task: dict[str, Any]) -> str:
    """Each answer is set against its own turn: a later one may fairly ask for what was said before."""
    given = task.get("input") or ""
    given = given if isinstance(given, str) else given[-1].get("content", "")
    turns = [(turn["input"], turn.get("expected")) for turn in task.get("turns", ())]
    for said, expected in [*turns, (turns[-1][0] if turns else given, task.get("expected"))]:
        answer, text = _plain(expected or ""), _plain(said)
        is_telling = len(answer) >= SHORTEST_LEAK and answer not in _PLAIN_WORDS and answer in text
        if is_telling and re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text):
            return str(expected)
    return ""


def _summary(health: Health) -> str:
    worst = max(health.probes, key=lambda probe: probe.passed.count, default=None)
    if worst and worst.rate and health.gamed:
        scored = worst.done - worst.unscored
        share = f"{worst.passed.count:,} of {counted(scored, 'task')} ({percent(worst.rate['value'])})"
        lead = f"{worst.title} passes {share}."
        if health.gamed > worst.passed.count:
            lead += f" In all, {health.gamed:,} can be passed without doing the work."
    elif health.probing != "finished":
        lead = "It is not known yet whether an agent could pass without doing the work."
    elif unscored := sum(probe.unscored for probe in health.probes):
        lead = f"No useless agent passed a task, but {counted(unscored, 'try', 'tries')} got no verdict."
    else:
        lead = "No task is passed by doing nothing, claiming success or repeating the request."
    counts = [
        (health.duplicates.count, "repeats another", "repeat another"),
        (health.leaks.count, "has its answer in the input", "have their answer in the input"),
        (
            health.never_passed.count,
            "has never been passed by any version",
            "have never been passed by any version",
        ),
    ]
    return " ".join(
        [lead, *(f"{counted(n, 'task')} {one if n == 1 else many}." for n, one, many in counts if n)]
    )
