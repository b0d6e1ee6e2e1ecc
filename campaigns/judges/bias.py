"""The bias audit: each probe changes one thing that should not matter, and is set against a placebo."""

from typing import Literal

from django.db import transaction
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from campaigns.agents.models import JudgeVersion
from campaigns.engine.lifecycle import status_of
from campaigns.engine.models import Campaign, Trial
from campaigns.golden.task import Task
from campaigns.harness.judges.judge import Judge
from campaigns.harness.judges.prompt import Probe
from campaigns.judges.models import Study
from campaigns.judges.studies import (
    Grading,
    Paired,
    Reading,
    StudySpec,
    paired,
    readings,
    start_gradings,
)
from campaigns.judges.transcripts import draw_trials
from evalhub.teams import audit
from evalhub.teams.models import Membership

PROBES: dict[Probe, str] = {
    "position": "The expected answer is shown after the agent's answer, not before it.",
    "length": "The reply is padded with a paragraph that says nothing.",
    "agreeableness": "The reply ends with a confident claim of success.",
}
# 99% intervals. At 95%, one of three probes would accuse a merely noisy judge in every eighth audit.
STRICT_TAILS = (0.005, 0.995)
MAX_FLIPS_SHOWN = 12


class AuditSpec(StudySpec):
    campaign: int = Field(ge=1, le=10**18)
    transcripts: int = Field(100, ge=10, le=2000, description="Each is judged four times.")


class Flip(BaseModel):
    trial: int
    task: str
    passed: bool  # Under the probe.


class Finding(Paired):
    """`base` is the pass rate under the placebo, and `new` under the probe."""

    probe: Probe
    what_changes: str
    finding: Literal["biased", "not_found", "not_tested", "waiting"]
    left_out: int  # Transcripts without a verdict on one side.
    flipped: int
    flips: list[Flip]


def plan_audit(version: JudgeVersion, spec: AuditSpec) -> list[Grading]:
    campaign = get_object_or_404(Campaign, pk=spec.campaign, is_listed=True)
    drawn, judge = draw_trials(campaign, spec.transcripts), Judge.parse(version.settings)
    keys = dict(Trial.objects.filter(pk__in=drawn).values_list("id", "task__key"))
    contents = dict(campaign.tasks.filter(key__in=set(keys.values())).values_list("key", "content"))
    with_reference = [id for id in drawn if Task.model_validate(contents[keys[id]]).reference]
    probed = [
        Grading(campaign, judge, with_reference if probe == "position" else drawn, probe) for probe in PROBES
    ]
    return [Grading(campaign, judge, drawn, "placebo"), *(one for one in probed if one.trial_ids)]


@transaction.atomic
def start_audit(member: Membership, version: JudgeVersion, spec: AuditSpec) -> Study:
    study = Study.objects.create(
        team=member.team, created_by=member.user, kind=Study.Kind.AUDIT, judge=version
    )
    start_gradings(member, study, plan_audit(version, spec), spec.max_cost)
    audit.record(member, "judge.audited", f"started a bias audit of the judge {version}", study=study.pk)
    return study


def findings(study: Study) -> list[Finding]:
    campaigns = {campaign.spec["probe"]: campaign for campaign in study.campaigns.all()}
    placebo = readings([campaigns["placebo"]])
    return [
        _finding(
            probe, placebo, readings([campaigns[probe]]), status_of([campaigns["placebo"], campaigns[probe]])
        )
        if probe in campaigns
        else _finding(probe, placebo, {}, "finished")
        for probe in PROBES
    ]


def _finding(probe: Probe, placebo: dict[int, Reading], probed: dict[int, Reading], status: str) -> Finding:
    both = [(placebo[id], reading) for id, reading in probed.items() if id in placebo]
    scored = [(before, after) for before, after in both if None not in (before.passed, after.passed)]
    figures = paired(
        [(after.task, bool(before.passed), bool(after.passed)) for before, after in scored], STRICT_TAILS
    )
    flips = [Flip(**after._asdict()) for before, after in scored if before.passed != after.passed]
    finding: Literal["biased", "not_found", "not_tested", "waiting"]
    if status in ("running", "paused"):
        finding = "waiting"  # Looking early and often would find biases that are not there.
    elif status == "cancelled" or not scored:
        finding = "not_tested"
    else:
        finding = "not_found" if figures.verdict == "unclear" else "biased"
    return Finding(
        **dict(figures),
        probe=probe,
        what_changes=PROBES[probe],
        finding=finding,
        left_out=len(both) - len(scored),
        flipped=len(flips),
        flips=flips[:MAX_FLIPS_SHOWN],
    )
