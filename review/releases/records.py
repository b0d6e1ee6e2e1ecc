"""Checking the stored signatures against the audit trail, and packing one release to be checked elsewhere."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

from evalhub.teams import bundle
from evalhub.teams.audit import verify_chain
from evalhub.teams.models import AuditEntry, Team
from evalhub.text import digest, dump_json
from review.releases.models import Release, Signature
from review.releases.signing import facts_of, trial_lines, trials_digest


def erasures_of(release_id: int) -> list[dict[str, Any]]:
    """The entries that tell of text being blanked in its signed evidence."""
    entries = AuditEntry.objects.filter(search_text__endswith=f" {bundle.BLANKED}").order_by("number")
    return [
        one for one in entries.values_list("content", flat=True) if one["details"]["release"] == release_id
    ]


def faults_of(team: Team) -> Iterator[str]:
    if fault := verify_chain(team):
        yield fault
    entries = {
        entry.number: entry for entry in AuditEntry.objects.filter(search_text__endswith=" release.signed")
    }
    statuses: dict[int, tuple[str, int | None]] = {}
    for signature in Signature.objects.select_related("release").order_by("id").iterator(20):
        what = f"The signature of {signature.name} on {signature.release}"
        entry = entries.pop(signature.entry_number, None)
        if not entry or entry.hash != signature.entry_hash:
            yield f"{what} names entry {signature.entry_number:,}, which has been removed or rewritten."
            continue
        details = dict(entry.content["details"])
        status, decision = details.pop("status", ""), statuses.get(signature.release_id, ("", None))[1]
        statuses[signature.release_id] = status, decision or (None if status == "waiting" else signature.pk)
        erasures = [entry["details"] for entry in erasures_of(signature.release_id)]
        shown, tried = (
            bundle.after_erasures(one, erasures) for one in (signature.digest, signature.trials_digest)
        )
        if details != facts_of(signature) or digest(signature.evidence) != shown:
            yield f"{what}, or the evidence frozen with it, has been changed."
        elif tried and trials_digest(signature.evidence) != tried:
            yield f"{what} covers tries that have been changed or removed."
    for number in entries:
        yield f"The signature that entry {number:,} records has been removed."
    for entry in AuditEntry.objects.filter(search_text__endswith=" release.withdrawn"):
        statuses[entry.content["details"].get("release")] = Release.Status.WITHDRAWN, None
    for release in Release.objects.all():
        if (release.status, release.decision_id) != statuses.get(release.pk, (Release.Status.WAITING, None)):
            yield f"The release of {release} reads “{release.status}”, which its signatures do not bear out."


def _link(entry: AuditEntry) -> dict[str, Any]:
    """Only entries about releases are given in full. A digest stands in for each of the others."""
    action = entry.content["action"]
    link = {"number": entry.number, "action": action, "digest": digest(entry.content), "hash": entry.hash}
    return link | ({"content": entry.content} if action.startswith(bundle.OPEN_ACTIONS) else {})


def write_bundle(release: Release, file: IO[bytes]) -> None:
    signatures = list(release.signatures.order_by("id"))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(bundle.TRAIL, "w", force_zip64=True) as trail:
            for entry in AuditEntry.objects.order_by("number").iterator():
                trail.write(f"{dump_json(_link(entry))}\n".encode())
        manifest = {"format": bundle.FORMAT, "release": release.pk, "head": f"{entry.number}:{entry.hash}"}
        archive.writestr(bundle.MANIFEST, dump_json(manifest, indent=2))
        for name, signature in {bundle.evidence_name(s.digest): s for s in signatures}.items():
            archive.writestr(name, dump_json(signature.evidence, indent=2))
        with_trials = {bundle.trials_name(s.trials_digest): s for s in signatures if s.trials_digest}
        for name, signature in with_trials.items():
            with archive.open(name, "w", force_zip64=True) as trials:
                trials.writelines(trial_lines(signature.evidence))
