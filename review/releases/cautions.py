"""What no rule can refuse, but a signer should know: how the evidence may have been steered."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q

from campaigns.agents.models import AgentVersion
from campaigns.engine.models import Campaign
from evalhub.teams.models import AuditEntry
from evalhub.text import counted, shorten
from review.queue.models import Dispute, Label
from review.releases.evidence import Evidence, address_of, why_not_counted
from review.releases.models import Policy, Release, Signature
from review.releases.policies import differences
from review.releases.reviewed import assessments, standing_words

SHOWN_ACTIONS = ("policy.saved", "trust_policy.saved", "member.added", "member.changed", "member.removed")


def is_unconfirmed(policy: Policy) -> bool:
    """It is the default, and no release has been signed off under it."""
    signed = Release.objects.filter(agent_name=policy.agent_name, status__in=Release.SIGNED_OFF)
    return not policy.created_by_id and not signed.exists()


def cautions(
    release: Release, policy: Policy, campaigns: Sequence[Campaign], evidence: Evidence
) -> list[str]:
    return [
        *_of_policy(policy, campaigns, evidence),
        *_of_campaigns(campaigns, evidence),
        *_of_agent(release, policy, evidence),
        *_of_grading(release, evidence),
        *_of_history(release, evidence.baseline),
    ]


def _of_policy(policy: Policy, campaigns: Sequence[Campaign], evidence: Evidence) -> Iterator[str]:
    if is_unconfirmed(policy):
        yield "No approver has chosen the rules or the test tasks. They are the default."
        for role, model in policy.helpers.items():
            yield f"The tester chose the {role}: {model}. A lenient one would flatter the agent."
    versions = Policy.objects.filter(agent_name=policy.agent_name).order_by("number")
    # Against the policy that held when the first results came, so that small steps add up.
    first = campaigns and (versions.filter(created_at__lt=campaigns[0].created_at).last() or versions.first())
    if first and (changes := differences(first.spec, policy.spec)):
        yield f"The policy was changed after this version was first tested: {'; '.join(changes)}."
    newest = policy.golden_version.golden_set.newest()
    if newest != policy.golden_version:
        yield f"The policy asks for {policy.golden_version}, but the set is now at version {newest.number}."
    if count := len(disputed(policy)):
        yield f"Reviewers say that {counted(count, 'task')} of the set may be wrong. Such tasks still count."


def _of_campaigns(campaigns: Sequence[Campaign], evidence: Evidence) -> Iterator[str]:
    for campaign in evidence.campaigns:
        if campaign.status == Campaign.Status.CANCELLED:
            yield (
                f"The campaign {campaign} was cancelled after {campaign.trials_done:,} of "
                f"{counted(campaign.trials_total, 'try')}. Those that finished count."
            )
    if len(evidence.campaigns) > 1:
        yield f"It was run {len(evidence.campaigns)} times. Every run counts, not only the best."
    if others := len(campaigns) - len(evidence.campaigns):
        yield f"Left out: {counted(others, 'campaign')} of this version. See why under Evidence."


def _of_agent(release: Release, policy: Policy, evidence: Evidence) -> Iterator[str]:
    if not evidence.campaigns:
        return
    stored = AgentVersion.objects.get(name=release.agent_name, version=release.agent_version).settings
    used = [campaign.spec["agent"] for campaign in evidence.campaigns]
    addresses = sorted({address_of(campaign) for campaign in evidence.campaigns})
    if not policy.spec.address and any(agent.get("url") != stored.get("url") for agent in used):
        yield (
            f"This version is stored at {stored.get('url')}, but was tested at {' and '.join(addresses)}. "
            "EvalHub cannot tell whether the same agent answered."
        )
    keys = {key for agent in used for key in agent | stored if agent.get(key) != stored.get(key)} - {"url"}
    if keys:
        yield f"It was not always called as it is stored. These settings differ: {', '.join(sorted(keys))}."
    if any(campaign.spec.get("relay") for campaign in evidence.campaigns):
        yield "Its replies were relayed by the machine that started the campaign, not fetched by EvalHub."
    runs = Campaign.objects.filter(
        agent_name=release.agent_name, golden_version=policy.golden_version, is_listed=True
    )
    if evidence.baseline:
        runs = runs.filter(created_at__gt=evidence.baseline.created_at)
    twins = {
        run.agent_version
        for run in runs.exclude(agent_version=release.agent_version).select_related("golden_version")
        if not why_not_counted(run, policy) and run.spec["agent"] | {"version": release.agent_version} in used
    }
    if twins:
        yield (
            f"The same settings and address were also tested as version {shorten(', '.join(sorted(twins)))}. "
            "If the agent did not change between them, this may be the luckiest of several tries."
        )


def _of_grading(release: Release, evidence: Evidence) -> Iterator[str]:
    for judge, found in assessments(evidence.judges if evidence.campaigns else []).items():
        if found.standing != "trusted":
            yield f"These figures rest on the AI judge “{judge}”, which is {standing_words(found)}."
    labels = Label.objects.filter(reviewer=release.requested_by, item__trial__campaign__in=evidence.campaigns)
    if labels.exists():
        yield f"{release.requested_by}, who asks for this release, is among those who reviewed its tries."


def _of_history(release: Release, baseline: Signature | None) -> Iterator[str]:
    earlier = Signature.objects.filter(release__agent_name=release.agent_name).exclude(release=release)
    refusals = earlier.filter(meaning__in=[Signature.Meaning.REJECT, Signature.Meaning.REVOKE])
    # A revoked release is no longer the one to beat.
    revoked_since = Q(meaning=Signature.Meaning.REVOKE, pk__gt=baseline.pk if baseline else 0)
    relevant = refusals.filter(Q(release__agent_version=release.agent_version) | revoked_since)
    for signature in relevant.select_related("release").defer("evidence").order_by("id"):
        did = "rejected" if signature.meaning == Signature.Meaning.REJECT else "revoked"
        version = signature.release.agent_version
        yield f"{signature.name} {did} version {version}: “{shorten(signature.comment)}”"
    if not release.requested_by.is_person:
        yield "A script asked for this release, so EvalHub cannot tell which person is behind it."
    for entry in _entries_since(baseline).filter(search_text__endswith="member.added"):
        if (
            entry["details"].get("invited_by") == release.requested_by.email
            and "approver" in entry["summary"]
        ):
            yield f"The requester invited an approver, so that EvalHub {entry['summary']}."


def _entries_since(baseline: Signature | None) -> Any:
    later = AuditEntry.objects.filter(number__gt=baseline.entry_number if baseline else 0)
    return later.order_by("number").values_list("content", flat=True)


def changes_since(release: Release, baseline: Signature | None) -> list[dict[str, str]]:
    """Of this agent's policy and of the team's roles, since the last release."""
    wanted = Q()
    for action in SHOWN_ACTIONS:
        wanted |= Q(search_text__endswith=f" {action}")
    return [
        {key: entry[key] for key in ("at", "actor", "summary")}
        | {"invited_by": entry["details"].get("invited_by") or ""}
        for entry in _entries_since(baseline).filter(wanted)
        if entry["details"].get("agent", release.agent_name) == release.agent_name
    ]


def disputed(policy: Policy) -> list[dict[str, Any]]:
    """Accepted ones too: the set may be mended, but the policy's version still holds the wrong task."""
    disputes = Dispute.objects.filter(task__campaign__golden_version=policy.golden_version)
    rows = disputes.exclude(status=Dispute.Status.REJECTED).order_by("id")
    found = {
        key: {"task": key, "status": status, "note": shorten(note, 200), "trial": trial}
        for key, status, note, trial in rows.values_list(
            "task__key", "status", "label__note", "label__item__trial_id"
        )
    }
    return list(found.values())
