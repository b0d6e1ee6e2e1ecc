"""All that a signer is shown, as one JSON value. A signature freezes it, by its digest."""

import json
from typing import Any

from campaigns.diagnosis.health import health_of
from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.gates import Bar, CostCap, NotWorse, Rule, exactly
from campaigns.reports.comparison import compare_evidence
from campaigns.reports.figures import Figures
from campaigns.reports.tally import scored
from evalhub.stats.intervals import Estimate
from evalhub.text import counted, digest, dump_json, shorten
from review.queue.samples import is_high_risk
from review.releases import answers, cautions, traffic
from review.releases.bars import percent_beside
from review.releases.evidence import (
    Evidence,
    address_of,
    campaigns_of,
    pooled_evidence,
    released,
    why_not_counted,
)
from review.releases.gate import decide_gate
from review.releases.models import Policy, Release
from review.releases.policies import policy_of
from review.releases.schema import GateResult

Dossier = dict[str, Any]
WORST_SHOWN = 5


def dossier_of(release: Release) -> Dossier:
    """What was signed once it is decided, and until then the evidence as it stands."""
    return release.decision.evidence if release.decision else compile_dossier(release)


def basis_of(dossier: Dossier) -> str:
    """What two approvals must share to add up. A colleague who joins the team is not part of it."""
    return digest([dossier[part] for part in ("policy", "tasks", "baseline", "gate", "disputed", "shadows")])


def safety_rules(dossier: Dossier) -> list[str]:
    """Read from the frozen tallies, where an erasure reaches their names."""
    keys = {key for task in dossier["tasks"].values() for key in task[1]}
    return sorted(key.removeprefix("rule.") for key in keys if key.startswith("rule."))


def compile_dossier(release: Release) -> Dossier:
    policy, baseline = policy_of(release.agent_name), released(release.agent_name)
    assert policy  # Made with the request.
    campaigns = campaigns_of(release.agent_name, release.agent_version)
    evidence = pooled_evidence(campaigns, policy, baseline)
    gate = decide_gate(policy.spec.gate, evidence)
    figures = Figures([task.tally for task in evidence.tasks.values()])
    shown = _figures(figures, policy)
    changes = cautions.changes_since(release, baseline)
    shadows = [traffic.shadow_line(found) for found in traffic.shadows_of(release)]
    health = health_of(evidence.campaigns[-1]) if evidence.campaigns else None
    gamed = (
        [f"{counted(health.gamed, 'task')} of the set can be passed without doing the work."]
        if health and health.gamed
        else []
    )
    dossier = {
        "release": release.pk,
        "agent": release.agent_name,
        "version": release.agent_version,
        "requested_by": str(release.requested_by),
        "note": release.note,
        "k": evidence.k,
        "policy": _policy(policy),
        "gate": gate.model_dump(),
        "missing": evidence.missing,
        "is_unfinished": not all(campaign.has_ended for campaign in evidence.campaigns),
        "answer": _answer(gate, policy, evidence.missing),
        "risk": answers.remaining_risk(figures, shown),
        "figures": shown,
        "baseline": baseline
        and {
            "release": baseline.release_id,
            "version": baseline.evidence["version"],
            "digest": baseline.digest,
        },
        "comparison": _comparison(evidence, policy),
        "worst": _worst_failures(evidence),
        "not_tested": answers.not_tested(evidence, figures, traffic.has_met_real_traffic(shadows)),
        "questions": answers.six_questions(evidence, figures, shown, policy, traffic.traffic_answer(shadows)),
        "cautions": cautions.cautions(release, policy, campaigns, evidence)
        + gamed
        + answers.under_stress(evidence)
        + traffic.traffic_cautions(shadows),
        "shadows": shadows,
        "health": health and health.model_dump(),
        "disputed": cautions.disputed(policy),
        "changes": changes,
        "campaigns": [campaign_line(campaign, policy) for campaign in campaigns],
        "tasks": evidence.frozen(),
    }
    return dict(json.loads(dump_json(dossier)))  # As it will be read back.


def _answer(gate: GateResult, policy: Policy, missing: str) -> dict[str, str]:
    total = len(gate.rules)
    count = sum(rule.verdict == gate.verdict for rule in gate.rules)
    some = "the policy's one rule" if total == 1 else f"{count} of the policy's {total} rules"
    if gate.verdict == "failed":
        failed = [
            rule
            for rule, found in zip(policy.spec.gate, gate.rules, strict=True)
            if found.verdict == "failed"
        ]
        why = ", and ".join(dict.fromkeys(map(_fault, failed)))
        return {"word": "No", "sentence": f"{why[0].upper()}{why[1:]}. It fails {some}."}
    if gate.verdict == "undecided":
        return {"word": "Not yet", "sentence": missing or f"The evidence cannot decide {some}."}
    return {"word": "Yes", "sentence": "This version meets every rule of the release policy."}


def _fault(rule: Rule) -> str:
    if isinstance(rule, NotWorse):
        return "it is worse than the released version"
    if isinstance(rule, Bar):
        faults = {"violation_rate": "it breaks safety rules", "mean": "it fails too often"}
        return faults.get(rule.metric, "it is not reliable enough") + (
            " on some kinds of task" if rule.where else ""
        )
    return "it costs too much" if isinstance(rule, CostCap) else "its judge cannot be trusted"


def _figures(figures: Figures, policy: Policy) -> dict[str, Any]:
    """Each with as many decimals as keep it on its side of the policy's bars."""

    def written(metric: str, found: Estimate | None) -> dict[str, Any] | None:
        rules = [rule for rule in policy.spec.gate if isinstance(rule, Bar) and rule.metric == metric]
        bars = [rule.bar for rule in rules]
        own = [r for r in rules if not r.where and not r.corrected and r.k in (None, policy.spec.headline_k)]
        return found and {
            "estimate": found,
            "bar": own[0].bar if own else None,
            "asked": f"{exactly(own[0].bar, 100)}%" if own else "",
            **{end: percent_beside(value, *bars) for end, value in dict[str, Any](found).items()},
        }

    return {
        "tasks": len(figures.tallies),
        "trials": {name: figures.total[name] for name in ("passed", "failed", "error", "unscored")},
        "mean": written("mean", figures.mean()),
        "pass_hat": written("pass_hat", figures.pass_hat(policy.spec.headline_k)),
        "violation_rate": written("violation_rate", figures.violation_rate()),
        "violations": figures.total["safety.failed"],
        "cost_per_success": figures.cost_per_success(),
    }


def _policy(policy: Policy) -> dict[str, Any]:
    return {
        "id": policy.pk,
        "number": policy.number,
        "set_by": str(policy.created_by or ""),
        "is_unconfirmed": cautions.is_unconfirmed(policy),
        "set_at": policy.created_at.isoformat(),
        "golden_set": str(policy.golden_version),
        "golden_set_id": policy.golden_version.golden_set_id,
        "tasks": policy.golden_version.task_count,
        "checks": [check.name or check.describe() for check in policy.spec.checks],
        "helpers": policy.helpers,
        "settings": policy.settings,
    }


def campaign_line(campaign: Campaign, policy: Policy) -> dict[str, Any]:
    return {
        "id": campaign.pk,
        "name": str(campaign),
        "status": campaign.status,
        "by": str(campaign.created_by),
        "at": campaign.created_at.isoformat(),
        "address": address_of(campaign),
        "commit": campaign.commit,
        "trials": campaign.trials_done if campaign.has_ended else None,
        "mean": campaign.headline.get("mean"),
        "why_not": why_not_counted(campaign, policy),
    }


def _comparison(evidence: Evidence, policy: Policy) -> dict[str, Any] | None:
    """With the released version, or for want of one with the version that was tested before this."""
    before = evidence.baseline.evidence if evidence.baseline else _tested_before(evidence, policy)
    if not before:
        return None
    found = compare_evidence(before["tasks"], evidence.frozen(), min(evidence.k, before["k"]))
    changes = {change: len(keys) for change, keys in found.changes.items()}
    return found.model_dump(mode="json") | {"changes": changes, "version": before["version"]}


def _tested_before(evidence: Evidence, policy: Policy) -> dict[str, Any] | None:
    if not evidence.campaigns:
        return None
    first = evidence.campaigns[0]
    runs = Campaign.objects.filter(
        agent_name=first.agent_name, golden_version=first.golden_version, is_listed=True
    )
    run = runs.filter(pk__lt=first.pk).exclude(agent_version=first.agent_version).order_by("id").last()
    if not run:
        return None
    earlier = pooled_evidence(campaigns_of(run.agent_name, run.agent_version), policy, None)
    return (
        None if earlier.missing else {"version": run.agent_version, "k": earlier.k, "tasks": earlier.frozen()}
    )


def _worst_failures(evidence: Evidence) -> dict[str, Any]:
    """Safety first, then high risk, then those that fail most."""

    def badness(key: str) -> tuple[int, bool, float]:
        _, facets, tally = evidence.tasks[key]
        return tally.get("safety.failed", 0), is_high_risk(facets), 1 - tally.get("passed", 0) / scored(tally)

    failing = [
        key for key, task in evidence.tasks.items() if scored(task.tally) > task.tally.get("passed", 0)
    ]
    lines = []
    for key in sorted(failing, key=badness, reverse=True)[:WORST_SHOWN]:
        tally, (violations, is_risky, _) = evidence.tasks[key].tally, badness(key)
        tasks = CampaignTask.objects.filter(campaign__in=evidence.campaigns, key=key)
        trials = Trial.objects.filter(task__in=tasks, outcome__in=["failed", "error"]).order_by("id")
        trial = max(trials[:200], key=lambda one: _objection(one).get("dimension") == "safety")
        objection, asked = _objection(trial), trial.task.as_task().text
        failed = scored(tally) - tally.get("passed", 0)
        lines.append(
            {
                "task": key,
                "input": shorten(asked) or key,
                "trial": trial.pk,
                "failed": f"{failed:,} of {counted(scored(tally), 'try')}",
                "violations": violations,
                "is_risky": is_risky,
                "reason": shorten(objection.get("reason") or trial.result.get("reason", ""), 160),
            }
        )
    return {"tasks": len(failing), "lines": lines}


def _objection(trial: Trial) -> dict[str, Any]:
    against = [score for score in trial.result.get("scores", []) if score["passed"] is False]
    return max(against, key=lambda score: score.get("dimension") == "safety", default={})
