"""Whether guidelines help: base and guided versions run afresh, and the held-out tasks decide."""

from typing import Literal

import numpy as np
from django.db import transaction
from django.db.models import Q
from pydantic import BaseModel, Field

from campaigns.agents.versions import parse_agent
from campaigns.consistency.lessons import is_held_out
from campaigns.consistency.models import GuidelineSet, Proof
from campaigns.engine.forecast import Forecast, forecast
from campaigns.engine.lifecycle import status_of
from campaigns.engine.models import Campaign, CampaignTask
from campaigns.engine.start import read_spec, start_campaign
from campaigns.engine.state import CampaignState
from campaigns.reports.comparison import Comparison, Evidence, compare_evidence, evidence_of
from campaigns.reports.figures import Figures
from campaigns.reports.tally import scored
from campaigns.spec import MAX_TRIALS_PER_TASK, CampaignSpec
from evalhub.errors import Conflict, Refusal
from evalhub.schema import Schema
from evalhub.stats import reliability
from evalhub.stats.comparison import difference
from evalhub.stats.intervals import Estimate, tasks_to_decide
from evalhub.stats.reliability import Values
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.text import counted, digest
from evalhub.wording import points

Verdict = Literal["helps", "hurts", "not_shown"]

MATCHED_TASKS = 500  # Enough to know a copy of the golden set under another name.
_AS_GRADED = ("checks", "judges", "environment")


class ProofSpec(Schema):
    trials: int | None = Field(
        None, ge=2, le=MAX_TRIALS_PER_TASK, title="Tries per task", description="Empty: as in the campaign."
    )
    max_cost: float | None = Field(
        None, gt=0, title="Spending cap, in US dollars", description="Each of the two runs gets half."
    )


class Half(Comparison):
    """The estimates are differences, guided − base. A gap that shrinks is negative."""

    gap: Estimate | None
    base_gap: Estimate | None
    new_gap: Estimate | None


class ProofState(BaseModel):
    id: int
    guidelines: int
    status: str
    verdict: Verdict | None = Field(description="Null until both runs have finished.")
    summary: str
    tasks_to_tell: int | None = Field(description="Held-out tasks like these that would settle it.")
    attempt: int = Field(description="Its place among the proofs on the same held-out tasks, from 1.")
    attempts: int
    cautions: list[str]
    held_out: Half
    source: Half = Field(description="The half that the guidelines came from.")
    campaigns: list[CampaignState]


def base_spec(guidelines: GuidelineSet, spec: ProofSpec) -> CampaignSpec:
    """The campaign's own settings, with half of its limits: the two runs go side by side."""
    campaign, origin = guidelines.campaign, guidelines.campaign.original
    if not guidelines.accepted_by_id:
        raise Conflict("Accept the guidelines first.")
    if not guidelines.agent:
        raise Refusal(
            "EvalHub cannot hand this agent guidelines. Export them, and compare two runs yourself."
        )
    if origin.by_relay:
        raise Refusal(
            "Its agent is reached by relay. Run both versions with `evalhub run`, and compare them."
        )
    if campaign.spec.get("expected"):
        raise Refusal(
            "This campaign's corrected answers are in no golden set, so a fresh run would lack them."
        )
    given = origin.spec | {key: campaign.spec[key] for key in _AS_GRADED if key in campaign.spec}
    given["policy_judge"] = campaign.spec.get("policy_judge")  # Grading again may have dropped it.
    if campaign.golden_version:
        given |= {"golden_set": campaign.golden_version.golden_set.name}
        given |= {"golden_version": campaign.golden_version.number}
    trials, rate = spec.trials or max(2, given["trials"]), given.get("requests_per_minute")
    cap = spec.max_cost / 2 if spec.max_cost else given.get("max_cost")
    return read_spec(
        given
        | {"trials": trials, "k": min(trials, campaign.k) if campaign.k > 1 else trials, "gate": []}
        | {"concurrency": max(1, origin.concurrency // 2), "max_cost": cap}
        | {"requests_per_minute": rate and max(0.1, rate / 2)}
    )


def forecast_proof(guidelines: GuidelineSet) -> Forecast:
    """Of one of its two runs."""
    return forecast(base_spec(guidelines, ProofSpec()), guidelines.campaign.original.tasks.count())


@transaction.atomic
def start_proof(member: Membership, guidelines: GuidelineSet, spec: ProofSpec) -> Proof:
    GuidelineSet.objects.select_for_update(no_key=True).get(pk=guidelines.pk)  # A double click is one proof.
    base, origin = base_spec(guidelines, spec), guidelines.campaign.original
    assert guidelines.agent
    if guidelines.proofs.filter(Q(base__ended_at=None) | Q(guided__ended_at=None)).exists():
        raise Conflict("A proof of these guidelines is under way. Let it finish, or cancel it, first.")
    if not any(map(is_held_out, origin.tasks.values_list("key", flat=True))):
        raise Refusal("None of these tasks is in the held-out half, so nothing could be proved. Add tasks.")
    runs = []
    for side, agent in [("base", base.agent), ("guided", parse_agent(guidelines.agent.settings))]:
        changes = {"name": f"Proof of {str(guidelines).lower()}: {side}", "agent": agent}
        run = start_campaign(member, base.model_copy(update=changes), Campaign.Purpose.PROOF)
        if origin.concurrency == 1:  # The agent takes one trial at a time, so the two runs take turns.
            run.has_locks = True
            run.trials.update(lock=digest(["proof", guidelines.pk])[:32])
            run.save(update_fields=["has_locks"])
        runs.append(run)
    proof = Proof.objects.create(
        team=member.team, created_by=member.user, guidelines=guidelines, base=runs[0], guided=runs[1]
    )
    audit.record(member, "proof.started", f"started a proof of {str(guidelines).lower()}", proof=proof.pk)
    return proof


def attempts_on(campaign: Campaign) -> list[int]:
    """The proofs that have used its held-out tasks. Cancelled ones too: their figures could be seen."""
    rows = campaign.tasks.order_by("fingerprint").values_list("key", "fingerprint")
    held = [fingerprint for key, fingerprint in rows if is_held_out(key)][:MATCHED_TASKS]
    sharing = CampaignTask.objects.filter(campaign__proof_as_base__isnull=False, fingerprint__in=held)
    same = Q(base__in=sharing.values("campaign"))
    if campaign.golden_version:
        same |= Q(base__golden_version__golden_set=campaign.golden_version.golden_set_id)
    return list(Proof.objects.filter(same).order_by("id").values_list("id", flat=True))


def read_proof(proof: Proof) -> ProofState:
    k, status = proof.base.k, status_of([proof.base, proof.guided])
    sides = evidence_of(proof.base), evidence_of(proof.guided)
    held = [{key: row for key, row in side.items() if is_held_out(key)} for side in sides]
    rest = [{key: row for key, row in side.items() if not is_held_out(key)} for side in sides]
    held_out, source = _half(held[0], held[1], k), _half(rest[0], rest[1], k)
    verdict = verdict_of(held_out) if status == "finished" else None
    cautions = []
    if (
        verdict == "helps"
        and verdict_of(compare_evidence(_at_its_best(held[0]), held[1], k, "failed")) != "helps"
    ):
        verdict = "not_shown"
        cautions.append(
            "It would not help if the tries that have no verdict had gone against the guidelines."
        )
    if verdict and "worse" in source.verdict.values():
        cautions.append("The tasks that the guidelines came from got worse.")
    if verdict == "not_shown" and source.verdict["pass_hat"] == "better" != held_out.verdict["pass_hat"]:
        cautions.append("They help the tasks that they came from, which may only mean that they fit those.")
    attempts = attempts_on(proof.base)
    return ProofState(
        id=proof.pk,
        guidelines=proof.guidelines_id,
        status=status,
        verdict=verdict,
        summary=_summary(verdict, held_out),
        tasks_to_tell=_tasks_to_tell(held[0], held[1], held_out) if verdict == "not_shown" else None,
        attempt=attempts.index(proof.pk) + 1,
        attempts=len(attempts),
        cautions=cautions + held_out.caveats if verdict else [],
        held_out=held_out,
        source=source,
        campaigns=[CampaignState.of(proof.base), CampaignState.of(proof.guided)],
    )


def verdict_of(held_out: Comparison) -> Verdict:
    if "worse" in held_out.verdict.values():
        return "hurts"
    keeps_the_mean = held_out.mean and held_out.mean["value"] >= 0
    return "helps" if held_out.verdict["pass_hat"] == "better" and keeps_the_mean else "not_shown"


def _at_its_best(side: Evidence) -> Evidence:
    """With its unscored tries counted as passed."""
    return {
        key: (fingerprint, tally | {"passed": tally.get("passed", 0) + tally.get("unscored", 0)})
        for key, (fingerprint, tally) in side.items()
    }


def _paired(base: Evidence, guided: Evidence, k: int) -> list[Figures]:
    keys = [key for key in guided if key in base and min(scored(base[key][1]), scored(guided[key][1])) >= k]
    return [Figures([side[key][1] for key in keys]) for side in (base, guided)]


def _half(base: Evidence, guided: Evidence, k: int) -> Half:
    before, after = _paired(base, guided, k)
    return Half(
        **dict(compare_evidence(base, guided, k)),
        gap=difference(*(reliability.gap(side.passes, side.trials, k) for side in (before, after))),
        base_gap=before.gap(k),
        new_gap=after.gap(k),
    )


def _tasks_to_tell(base: Evidence, guided: Evidence, found: Half) -> int | None:
    """Whether it helps, if it leans that way; else whether it hurts. None if it leans neither way."""

    def changes(k: int) -> Values:
        before, after = (reliability.pass_hat(s.passes, s.trials, k) for s in _paired(base, guided, k))
        return np.asarray(after - before)

    if not (found.mean and found.pass_hat):
        return None
    leaning = [changes(found.k)]
    if found.mean["value"] < 0:
        leaning = [changes(1), *leaning * (found.pass_hat["value"] < 0)]
    needed = [tasks_to_decide((change + 1) / 2, 0.5) for change in leaning]
    return min((tasks for tasks in needed if tasks and tasks > found.tasks_with_k), default=None)


def _summary(verdict: Verdict | None, found: Half) -> str:
    if not verdict:
        return "There is no verdict until both runs have finished."
    if not (found.mean and found.pass_hat):
        return f"Not shown: no held-out task has {found.k} scored tries on both sides."
    figures = (
        f"On {counted(found.tasks, 'task')} that they never saw, passing {found.k} tries in a row changes by "
        f"{points(found.pass_hat['value'])} points, and a single try by {points(found.mean['value'])}."
    )
    openings = {"helps": "The guidelines help.", "hurts": "The guidelines hurt."}
    return f"{openings.get(verdict, 'It is not shown that the guidelines help.')} {figures}"
