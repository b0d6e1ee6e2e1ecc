"""Evidence that arrives after a sign-off. It is shown and sent, and undoes nothing."""

from typing import Any

from django.db import transaction
from django.dispatch import receiver

from campaigns.engine.lifecycle import campaign_ended, campaign_paused
from campaigns.engine.models import Campaign
from evalhub.teams import audit
from evalhub.teams.members import lock_team
from evalhub.teams.models import Ability, Membership, Topic
from evalhub.teams.notices import notify
from review.queue.labels import sample_settled
from review.releases.evidence import campaigns_of, pooled_evidence
from review.releases.gate import decide_gate
from review.releases.models import Policy, Release
from review.releases.schema import GateResult


def gate_now(release: Release) -> GateResult:
    """The signed policy and baseline, on all the evidence that there is by now."""
    assert release.decision
    signed = release.decision.evidence
    policy = Policy.objects.get(pk=signed["policy"]["id"])
    baseline = Release.objects.get(pk=signed["baseline"]["release"]).decision if signed["baseline"] else None
    campaigns = campaigns_of(release.agent_name, release.agent_version)
    return decide_gate(policy.spec.gate, pooled_evidence(campaigns, policy, baseline, await_all=False))


def changed_gate(release: Release) -> GateResult | None:
    """The gate as it stands, if a sign-off's verdict would now be another."""
    if not release.is_signed_off or not release.decision:
        return None
    gate = gate_now(release)
    return gate if gate.verdict != release.decision.evidence["gate"]["verdict"] else None


@transaction.atomic
def tell_signers(release: Release) -> None:
    """Once for each change of the verdict."""
    gate = gate_now(release)
    if gate.verdict == release.told_verdict:
        return
    lock_team(release.team)
    if (
        not Release.objects.filter(pk=release.pk)
        .exclude(told_verdict=gate.verdict)
        .update(told_verdict=gate.verdict)
    ):
        return
    summary = f"found that later evidence makes the gate of {release} {gate.verdict}"
    audit.record(release.team, "release.evidence_changed", summary, release=release.pk)
    members = Membership.objects.filter(user__in=release.signatures.values("signer")).select_related("user")
    reasons = "\n".join(f"{rule.rule}: {rule.reason}" for rule in gate.rules if rule.verdict != "met")
    notify(
        release.team,
        Topic.EVIDENCE_CHANGED,
        f"Later evidence: the gate of {release} is now {gate.verdict}",
        f"The sign-off holds until an approver revokes it.\n{reasons}".strip(),
        release.get_absolute_url(),
        to=[member for member in members if member.can(Ability.VIEW)],
    )


def watch_releases(**which: str) -> None:
    for release in Release.objects.filter(status__in=Release.SIGNED_OFF, **which):
        tell_signers(release)


@receiver([campaign_ended, campaign_paused])
def _campaign_stopped(campaign: Campaign, **kwargs: Any) -> None:
    watch_releases(agent_name=campaign.agent_name, agent_version=campaign.agent_version)


@receiver(sample_settled)
def _sample_settled(**kwargs: Any) -> None:
    watch_releases()  # A judge's standing bears on every agent that it grades.
