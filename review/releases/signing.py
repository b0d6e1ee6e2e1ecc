"""Asking for a release, and signing it. Everything here takes the team's lock, so decisions take turns."""

import hashlib
from collections.abc import Iterator
from typing import Any

from django.db import transaction

from campaigns.agents.models import AgentVersion
from campaigns.engine.models import Trial
from evalhub.errors import Conflict, Refusal
from evalhub.schema import unknown
from evalhub.teams import audit
from evalhub.teams.access import demand
from evalhub.teams.members import lock_team
from evalhub.teams.models import Ability, AuditEntry, Membership, Topic
from evalhub.teams.notices import notify
from evalhub.teams.signin.confirming import Confirmation
from evalhub.text import digest, dump_json, storable
from review.releases.cautions import is_unconfirmed
from review.releases.dossier import Dossier, basis_of, dossier_of
from review.releases.models import Release, Signature, SignedCampaign
from review.releases.policies import start_policy
from review.releases.schema import ReleaseRequest

Meaning, Status = Signature.Meaning, Release.Status
DONE = {
    Meaning.APPROVE: "approved",
    Meaning.EXCEPTION: "approved with an exception",
    Meaning.REJECT: "rejected",
    Meaning.REVOKE: "revoked",
}


def latest_release(agent_name: str, version: str) -> Release | None:
    return Release.objects.filter(agent_name=agent_name, agent_version=version).order_by("id").last()


@transaction.atomic
def request_release(editor: Membership, asked: ReleaseRequest) -> Release:
    """A version has one open release, so asking twice gives the first."""
    lock_team(editor.team)
    versions = list(AgentVersion.objects.filter(name=asked.agent).values_list("version", flat=True))
    if not versions:
        raise Refusal(
            f"EvalHub has not run an agent named “{asked.agent}”. Imported results earn no release."
        )
    if asked.version not in versions:
        raise Refusal(f"{asked.agent}: {unknown('version', asked.version, versions)}")
    if (earlier := latest_release(asked.agent, asked.version)) and earlier.status in Release.OPEN:
        return earlier
    start_policy(editor.team, asked.agent)
    release = Release.objects.create(
        team=editor.team,
        agent_name=asked.agent,
        agent_version=asked.version,
        requested_by=editor.user,
        note=asked.note,
    )
    audit.record(editor, "release.requested", f"asked for the release of {release}", release=release.pk)
    _ask_for_signature(release, f"{editor.user} asks to release {release}. {asked.note}")
    return release


@transaction.atomic
def withdraw_release(editor: Membership, release_id: int) -> Release:
    """Any editor may, as a script cannot take back its own request. A decided release stays as it is."""
    lock_team(editor.team)
    release = Release.objects.get(pk=release_id)
    if release.status == Status.WAITING:
        release.status = Status.WITHDRAWN
        release.save()
        audit.record(editor, "release.withdrawn", f"withdrew the release of {release}", release=release.pk)
    elif release.status != Status.WITHDRAWN:
        raise Conflict(f"This release is {release.get_status_display().lower()}, so it cannot be withdrawn.")
    return release


def _ask_for_signature(release: Release, text: str) -> None:
    subject = f"{release} waits for a signature"
    text = f"{text.strip()}\nThe page says whether it is ready, and what risk remains. You decide there."
    notify(release.team, Topic.SIGNATURE_WANTED, subject, text, release.get_absolute_url())


def approvals(release: Release, dossier: Dossier) -> list[Signature]:
    """Those that count now: given on this evidence, by people who are still approvers."""
    approvers = [member.user_id for member in Membership.objects.all() if member.can(Ability.APPROVE)]
    given = release.signatures.filter(meaning__in=Signature.APPROVALS, basis=basis_of(dossier))
    return list(given.filter(signer__in=approvers).defer("evidence"))


def why_not_approve(member: Membership, release: Release, dossier: Dossier) -> str:
    if member.user_id == release.requested_by_id:
        return "You asked for this release, so another approver has to approve it."
    issued = AuditEntry.objects.filter(search_text__endswith=" service.token_issued")
    if any(
        (entry["actor"], entry["details"].get("service")) == (member.user.email, release.requested_by_id)
        for entry in issued.values_list("content", flat=True)
    ):
        return "A service whose token you made asked for this release, so another approver has to approve it."
    signers = {signature.signer_id for signature in approvals(release, dossier)}
    # Enough approvals can stand without a sign-off, when a signer was no approver for a while.
    if member.user_id in signers and len(signers) < dossier["policy"]["settings"]["signatures"]:
        return "You have approved this already. It waits for another approver."
    if dossier["is_unfinished"]:
        return "A campaign that counts has not ended. Wait for it, or have it cancelled, before you approve."
    if not dossier["figures"]["mean"]:
        return "There is no evidence to sign: no try under the policy has a verdict."
    return ""


def sign_release(
    approver: Membership,
    release_id: int,
    decision: str,
    *,
    confirmation: Confirmation,
    seen: str,
    comment: str = "",
    accepts_policy: bool = False,
) -> Signature:
    """`decision` is a Meaning. `seen` is the digest of the evidence on the signer's screen."""
    demand(approver, Ability.APPROVE)
    if confirmation.user_id != approver.user_id:
        raise Refusal("Someone else confirmed this, so nothing was signed.")
    meaning = Meaning(decision)
    comment = storable(comment).strip()
    with transaction.atomic():
        lock_team(approver.team)
        release = Release.objects.get(pk=release_id)
        repeated = release.signatures.filter(signer=approver.user, meaning=meaning, digest=seen).first()
        if repeated:
            return repeated  # A double click is one signature.
        if not (release.is_signed_off if meaning == Meaning.REVOKE else release.status == Status.WAITING):
            raise Conflict(f"This release is {release.get_status_display().lower()}, so nothing was signed.")
        dossier = dossier_of(release)
        if digest(dossier) != seen:
            raise Conflict(
                "The evidence changed while you were reading, so nothing was signed. "
                "This page now shows it as it stands. Read it again before you decide."
            )
        if meaning in Signature.APPROVALS:
            _check_approval(approver, release, dossier, meaning == Meaning.EXCEPTION, accepts_policy)
        if meaning != Meaning.APPROVE and not comment:
            raise Refusal("Write down your reason. It stays on the release.")
        return _sign(approver, release, meaning, comment, dossier, confirmation)


def _check_approval(
    approver: Membership, release: Release, dossier: Dossier, exception: bool, accepts_policy: bool
) -> None:
    if cause := why_not_approve(approver, release, dossier):
        raise Refusal(cause)
    is_met = dossier["gate"]["verdict"] == "met"
    if exception == is_met:
        raise Refusal(
            "The rules are met, so no exception is needed."
            if is_met
            else "The rules are not met. It can be approved only with an exception and a written reason."
        )
    if is_unconfirmed(start_policy(approver.team, release.agent_name)) and not accepts_policy:
        raise Refusal(
            "No approver has chosen this policy yet. Confirm that it is the right test, or change it."
        )


def _sign(
    approver: Membership,
    release: Release,
    meaning: Signature.Meaning,
    comment: str,
    dossier: Dossier,
    confirmation: Confirmation,
) -> Signature:
    user, is_approval = approver.user, meaning in Signature.APPROVALS
    signers = {user.pk, *(signature.signer_id for signature in approvals(release, dossier))}
    lacking = dossier["policy"]["settings"]["signatures"] - len(signers)
    if is_approval:
        signed_off = Status.APPROVED if meaning == Meaning.APPROVE else Status.EXCEPTION
        release.status = Status.WAITING if lacking > 0 else signed_off
    else:
        release.status = Status.REJECTED if meaning == Meaning.REJECT else Status.REVOKED
    signature = Signature(
        team=approver.team,
        release=release,
        signer=user,
        name=f"{user.name} ({user.email})" if user.name else user.email,
        meaning=meaning.value,
        comment=comment,
        confirmed_by=confirmation.facts,
        evidence=dossier,
        digest=digest(dossier),
        basis=basis_of(dossier),
        trials_digest=trials_digest(dossier) if is_approval else "",
    )
    summary = f"signed the release of {release} as {DONE[meaning]}"
    entry = audit.record(approver, "release.signed", summary, **facts_of(signature), status=release.status)
    signature.entry_number, signature.entry_hash = entry.number, entry.hash
    signature.save()
    SignedCampaign.objects.bulk_create(
        SignedCampaign(signature=signature, campaign_id=line["id"]) for line in dossier["campaigns"]
    )
    if release.status == Status.WAITING:
        _ask_for_signature(release, f"{user} has approved {release}. It needs {lacking} more.")
    elif not release.decision:
        release.decision, release.told_verdict = signature, dossier["gate"]["verdict"]
    release.save()
    if release.status != Status.WAITING:
        _tell_requester(release, signature)
    return signature


def _tell_requester(release: Release, signature: Signature) -> None:
    subject = f"{release} is {release.get_status_display().lower()}"
    text = f"Signed by {signature.name}. {signature.comment}".strip()
    to = [one for one in Membership.objects.filter(user=release.requested_by) if one.can(Ability.VIEW)]
    notify(release.team, Topic.SIGNATURE_WANTED, subject, text, release.get_absolute_url(), to)


def facts_of(signature: Signature) -> dict[str, Any]:
    """What the audit trail repeats of it."""
    own = ("name", "meaning", "comment", "digest", "basis", "trials_digest", "confirmed_by")
    release = signature.release
    named = {"release": release.pk, "agent": release.agent_name, "version": release.agent_version}
    return named | {name: getattr(signature, name) for name in own}


def trial_lines(dossier: Dossier) -> Iterator[bytes]:
    """Every trial that counted, with its task and transcript, as JSON Lines."""
    counting = [line["id"] for line in dossier["campaigns"] if not line["why_not"]]
    trials = Trial.objects.filter(campaign__in=counting, state=Trial.State.DONE).order_by("id")
    columns = ("campaign_id", "task__content", "number", "outcome", "result", "transcript__messages")
    for campaign, task, number, outcome, result, messages in trials.values_list(*columns).iterator(200):
        row = {"campaign": campaign, "task": task, "trial": number, "outcome": outcome}
        yield f"{dump_json(row | {'scores': result.get('scores', []), 'messages': messages})}\n".encode()


def trials_digest(dossier: Dossier) -> str:
    found = hashlib.sha256()
    for line in trial_lines(dossier):
        found.update(line)
    return found.hexdigest()
