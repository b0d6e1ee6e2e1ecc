"""Putting trials in the queue: drawn at random, or chosen by hand."""

import random
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from django.db import transaction
from django.db.models import F
from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from campaigns.engine.models import Campaign, Trial
from campaigns.gates import in_slice
from campaigns.harness.results import Outcome
from evalhub.errors import Conflict, Refusal
from evalhub.schema import Name, Schema, unknown
from evalhub.stats import sampling
from evalhub.teams import audit
from evalhub.teams.models import Ability, Membership, Topic
from evalhub.teams.notices import notify
from evalhub.text import counted, digest, searchable, shorten
from review.queue.claims import lock_sample
from review.queue.models import Item, Label, Reservation, Sample

MAX_ITEMS = 20_000
MAX_INSTRUCTIONS = 10_000
SECOND_OPINIONS = 0.1
HIGH_RISK = {"high", "critical", "yuksek", "kritik"}


class SampleSpec(Schema):
    by: Literal["task", "trial"]
    size: int = Field(ge=1, description="In tasks or in trials. Past what there is, everything is drawn.")
    reviewers: int = Field(1, ge=1, le=5, description="For each item. High-risk tasks get at least two.")
    where: dict[Literal["difficulty", "tag", "language", "risk"], Name] = {}
    instructions: str = Field("", max_length=MAX_INSTRUCTIONS)
    assignees: list[str] = Field([], description="E-mail addresses. None: anyone who may review.")


@dataclass(frozen=True)
class Frame:
    """What a sample is drawn from: the scored trials of a campaign or a slice."""

    trials: dict[str, dict[int, bool]]  # By task and number: whether it passed.
    high_risk: set[str]

    @property
    def population(self) -> dict[str, list[int]]:
        return {task: [sum(passed.values()), len(passed)] for task, passed in self.trials.items()}


def frame_of(campaign: Campaign, where: dict[Any, str]) -> Frame:
    if not campaign.has_ended:
        raise Conflict("A sample is drawn from all of a campaign's tries. Wait until it has finished.")
    if campaign.origin_id and (not campaign.is_listed or campaign.status == Campaign.Status.CANCELLED):
        # Its samples would be the origin's, and pass there for a random draw from all of it.
        raise Refusal(f"This graded only a part of {campaign.origin}. Draw the sample from that campaign.")
    tasks = {
        id: (key, facets)
        for id, key, facets in campaign.tasks.values_list("id", "key", "facets")
        if in_slice(facets, where)
    }
    trials: dict[str, dict[int, bool]] = defaultdict(dict)
    scored = campaign.trials.exclude(outcome__in=["", Outcome.UNSCORED]).order_by("task_id", "number")
    for task_id, number, outcome in scored.values_list("task_id", "number", "outcome"):
        if task_id in tasks:
            trials[tasks[task_id][0]][number] = outcome == Outcome.PASSED
    if not trials:
        place = ", ".join(f"{facet} “{shorten(value, 60)}”" for facet, value in where.items())
        raise Refusal(f"No try {f'with {place} ' if place else ''}has a verdict, so there is none to check.")
    return Frame(dict(trials), {key for key, facets in tasks.values() if is_high_risk(facets)})


def is_high_risk(facets: dict[str, list[str]]) -> bool:
    return any(searchable(risk) in HIGH_RISK for risk in facets.get("risk", ()))


def possible_reviewers() -> list[Membership]:
    members = Membership.objects.select_related("user").order_by("user__email")
    return [member for member in members if member.can(Ability.REVIEW)]


def _assignees(addresses: list[str], needed: int) -> list[Membership]:
    known = {member.user.email: member for member in possible_reviewers()}
    wanted = dict.fromkeys(address.strip().lower() for address in addresses)
    for address in wanted:
        if address not in known:
            raise Refusal(f"assignees: {unknown('reviewer', address, known)}")
    if 0 < len(wanted) < needed:
        raise Refusal(
            f"Some items need {needed} reviewers (high-risk tasks need at least 2). "
            f"Name {needed} people or more, or nobody."
        )
    return [known[address] for address in wanted]


def _lock_origin(campaign: Campaign) -> Campaign:
    return Campaign.objects.select_for_update(no_key=True).get(pk=campaign.origin_id or campaign.pk)


def judges_of(campaign: Campaign) -> list[dict[str, Any]]:
    return list(campaign.spec.get("judges", []))


def _questions(campaign: Campaign) -> dict[str, str]:
    return {judge["name"]: judge["question"] for judge in judges_of(campaign)}


def _draw(frame: Frame, spec: SampleSpec, seed: int) -> list[tuple[str, int, str]]:
    """Each trial's task, number and stratum, in the order to serve them."""
    if spec.by == "task":
        strata = {task: sampling.task_stratum(*counts) for task, counts in frame.population.items()}
        tasks = sampling.draw(strata, spec.size, seed)
        return [(task, number, strata[task]) for task in tasks for number in frame.trials[task]]
    by_trial = {
        (task, number): sampling.trial_stratum(passed)
        for task, trials in frame.trials.items()
        for number, passed in trials.items()
    }
    return [(*trial, by_trial[trial]) for trial in sampling.draw(by_trial, spec.size, seed)]


@transaction.atomic
def draw_sample(member: Membership, campaign: Campaign, spec: SampleSpec) -> Sample:
    frame, origin = frame_of(campaign, spec.where), _lock_origin(campaign)
    seed = int(digest([origin.pk, origin.samples.exclude(by=Sample.By.CHOICE).count()])[:15], 16)
    drawn = _draw(frame, spec.model_copy(update={"size": min(spec.size, MAX_ITEMS + 1)}), seed)
    if len(drawn) > MAX_ITEMS:
        raise Refusal(f"A sample holds {MAX_ITEMS:,} tries at most. Choose a smaller size.")
    sample = Sample.objects.create(
        team=member.team,
        campaign=origin,
        by=spec.by,
        where=spec.where,
        population=frame.population,
        size=len({task for task, _, _ in drawn}) if spec.by == "task" else len(drawn),
        questions=_questions(campaign),
        instructions=spec.instructions.strip(),
        created_by=member.user,
    )
    ids = {row[:2]: row[2] for row in origin.trials.values_list("task__key", "number", "id")}
    task_ids, items = dict(campaign.tasks.values_list("key", "id")), []
    for task, number, stratum in drawn:
        needed = max(spec.reviewers, 2 if task in frame.high_risk else 1)
        items.append(
            Item(
                sample=sample,
                trial_id=ids[task, number],
                task_id=task_ids[task],
                stratum=stratum,
                needed=needed,
                places=needed,
            )
        )
    single = [item for item in items if item.needed == 1]
    for item in random.Random(seed).sample(single, round(len(single) * SECOND_OPINIONS)):
        item.places = 2
    assignees = _assignees(spec.assignees, max(item.needed for item in items))
    Item.objects.bulk_create(items, batch_size=1000)
    sample.assignees.set(assignees)
    summary = f"drew a sample of {counted(sample.size, spec.by)} from {campaign}"
    audit.record(member, "sample.drawn", summary, sample_id=sample.pk, where=spec.where)
    _tell(sample, len(items), assignees or None)
    return sample


def _tell(sample: Sample, waiting: int, to: list[Membership] | None) -> None:
    subject = f"{counted(waiting, 'conversation')} to review: {sample.campaign.name}"
    text = "Read each one, and say whether the agent did its job."
    notify(sample.team, Topic.REVIEW_WAITING, subject, text, reverse("review-next", args=[sample.pk]), to)


@transaction.atomic
def brief_reviewers(member: Membership, sample: Sample, instructions: str, addresses: list[str]) -> None:
    """Change a sample's instructions, and who may work on it."""
    sample = lock_sample(sample.pk)
    waiting = list(sample.items.filter(votes__lt=F("needed")).values_list("needed", "votes"))
    assignees = _assignees(addresses, max((needed - votes for needed, votes in waiting), default=1))
    added = set(assignees) - set(sample.assignees.all())
    sample.instructions = instructions.strip()
    sample.save(update_fields=["instructions"])
    sample.assignees.set(assignees)
    if assignees:
        others = Reservation.objects.filter(item__sample=sample).exclude(member__in=assignees)
        others.update(until=timezone.now())
    audit.record(member, "sample.changed", f"changed the brief of sample {sample.pk}", assignees=addresses)
    if added and waiting:
        _tell(sample, len(waiting), list(added))


def why_not_withdraw(sample: Sample) -> str:
    """A gate uses the first draw. Whoever has seen that one, or one that would replace it, could choose."""
    if Label.objects.filter(item__sample=sample).exists():
        return "This sample has labels, and labels are always kept."
    onwards = sample.campaign.samples.filter(pk__gte=sample.pk).exclude(by=Sample.By.CHOICE)
    if sample.is_random and any(
        table.objects.filter(item__sample__in=onwards).exists() for table in (Reservation, Label)
    ):
        return (
            "Someone has opened this sample or a later one, so it stays. "
            "Otherwise a team could draw until it liked what it saw."
        )
    return ""


@transaction.atomic
def withdraw_sample(member: Membership, sample: Sample) -> None:
    lock_sample(sample.pk)
    if cause := why_not_withdraw(sample):
        raise Conflict(cause)
    audit.record(member, "sample.withdrawn", f"withdrew sample {sample.pk}", sample_id=sample.pk)
    sample.delete()


def recorded_trial(trial: Trial) -> Trial:
    """The trial that first had this transcript, and so owns its labels."""
    if not trial.campaign.origin_id:
        return trial
    same = Trial.objects.filter(task__key=trial.task.key, number=trial.number)
    return same.get(campaign_id=trial.campaign.origin_id)


@transaction.atomic
def send_to_review(member: Membership, trial: Trial) -> Item:
    """Its labels help to improve a judge, but enter no figure: it was not drawn at random."""
    if not trial.outcome:
        raise Conflict("This try has not finished, so there is nothing to read yet.")
    questions = _questions(trial.campaign)
    origin = _lock_origin(trial.campaign)
    sample = next((s for s in origin.samples.filter(by=Sample.By.CHOICE) if s.questions == questions), None)
    sample = sample or origin.samples.create(
        team=member.team, by=Sample.By.CHOICE, questions=questions, created_by=member.user
    )
    lock_sample(sample.pk)
    needed = 2 if is_high_risk(trial.task.facets) else 1
    item, is_new = sample.items.get_or_create(
        trial=recorded_trial(trial), defaults={"task": trial.task, "needed": needed, "places": needed}
    )
    if is_new:
        Sample.objects.filter(pk=sample.pk).update(size=F("size") + 1, completed_at=None)
        audit.record(member, "trial.sent_to_review", f"sent try {trial.pk} to review", item_id=item.pk)
        if sample.items.filter(votes__lt=F("needed")).count() == 1:  # One notice for a run of them.
            _tell(sample, 1, list(sample.assignees.all()) or None)
    return item
