from collections import Counter
from typing import ClassVar, Self

from django.db import models
from django.urls import reverse

from campaigns.agents.models import AgentVersion, EnvironmentVersion
from campaigns.golden.models import GoldenVersion
from campaigns.golden.task import Task
from campaigns.harness.results import TrialResult
from evalhub.db import JSONText, LongJSONText
from evalhub.teams.models import Team, TeamOwned, User
from evalhub.teams.scoping import TeamManager

HOLDS_A_LOCK = models.Q(lock__isnull=False, leased_until__isnull=False)
DENIALS_ADVICE = "If only some tasks get this answer, it can be counted as the agent's error on resuming."


class Campaign(TeamOwned):
    class Status(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        FINISHED = "finished"
        CANCELLED = "cancelled"

    class Source(models.TextChoices):
        RUN = "run"
        IMPORT = "import"
        REGRADE = "regrade"  # Another campaign's transcripts, graded again.
        ANALYSIS = "analysis"  # Another campaign's steps, put to the model again.
        PROBE = "probe"  # A useless agent of our own, to see what the graders let through.
        PRODUCTION = "production"  # Real conversations, one trial each.

    class Purpose(models.TextChoices):
        """What an unlisted campaign is for. Each has a line in templates/campaigns/reports/_purpose.html."""

        STUDY = "study"  # Of a judge: a bias audit, or a draft against the labels.
        TYPING = "typing"  # A model names the types of failures.
        HEALTH = "health"
        ANALYSIS = "analysis"
        STRESS = "stress"
        DRAFTS = "drafts"  # A model writes a variant of a golden set.
        PROOF = "proof"
        SHADOW = "shadow"
        DAY = "day"
        FIRST_LOOK = "first_look"  # At a day that is not over.
        FLAGGED = "flagged"  # Conversations with a thumbs down or a handoff.

    name = models.CharField(max_length=200)
    source = models.CharField(max_length=20, choices=Source, default=Source.RUN)
    status = models.CharField(max_length=20, choices=Status, default=Status.RUNNING, db_index=True)
    pause_reason = models.TextField(blank=True)
    created_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    k = models.PositiveIntegerField()
    # Of a campaign graded again: the one that first recorded its transcripts, and so owns their labels.
    origin = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="regradings")

    # One with a purpose is unlisted: it is in no list, history, release or calibration.
    purpose = models.CharField(max_length=20, choices=Purpose, blank=True)
    is_listed = models.BooleanField(default=True)
    serves = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    condition = JSONText(null=True)  # Tells it from the others that serve the same campaign.

    # An import has no settings, golden set or stored agent: only the agent's name, where its file gave one.
    spec = JSONText(default=dict)  # CampaignSpec.dump(), frozen at the start.
    golden_version = models.ForeignKey(GoldenVersion, null=True, on_delete=models.PROTECT, related_name="+")
    agent = models.ForeignKey(AgentVersion, null=True, on_delete=models.PROTECT, related_name="campaigns")
    environment = models.ForeignKey(
        EnvironmentVersion, null=True, on_delete=models.PROTECT, related_name="campaigns"
    )
    agent_name = models.CharField(max_length=200, blank=True)
    agent_version = models.CharField(max_length=200, blank=True)
    commit = models.CharField(max_length=200, blank=True)
    branch = models.CharField(max_length=200, blank=True)
    is_in_history = models.BooleanField(default=True)  # Not a try-out or a run on a side branch.

    # Limits hold across all workers, so they live here and change under this row's lock.
    concurrency = models.PositiveIntegerField(default=1)
    max_cost = models.FloatField(null=True)
    next_call_at = models.DateTimeField(null=True)  # By the request rate.
    held_until = models.DateTimeField(null=True)  # By a 429.
    by_relay = models.BooleanField(default=False)
    has_locks = models.BooleanField(default=False)
    counts_denials = models.BooleanField(default=False)  # The agent's 403s and 404s, as its errors.

    trials_total = models.PositiveIntegerField(default=0)
    trials_done = models.PositiveIntegerField(default=0)
    spent = models.FloatField(default=0)
    seconds_running = models.FloatField(default=0)  # Up to `running_since`; pauses are left out.
    running_since = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    erasures = models.PositiveIntegerField(default=0)  # Each outdates what processes keep of its report.
    headline = JSONText(default=dict)  # Its main figures once it has ended, so that a list needs no tasks.
    latency = JSONText(default=dict)  # Likewise, so that a report needs no trials.

    def __str__(self) -> str:
        return f"{self.name} #{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("analysis" if self.source == self.Source.ANALYSIS else "campaign", args=[self.pk])

    @property
    def original(self) -> "Campaign":
        """The campaign that first recorded its transcripts, which may be this one."""
        return self.origin or self

    @property
    def is_production(self) -> bool:
        return self.source == self.Source.PRODUCTION

    @property
    def only_grades(self) -> bool:
        """Its trials come with their records, and what the agent spent on them was paid before."""
        return bool(self.origin_id) or self.is_production

    @property
    def was_denied(self) -> bool:
        return DENIALS_ADVICE in self.pause_reason

    @property
    def has_ended(self) -> bool:
        return self.status in (self.Status.FINISHED, self.Status.CANCELLED)


class CampaignTask(models.Model):
    """A task as the campaign saw it, and the sum of its trials. Reports read these rows, not the trials."""

    class Stability(models.IntegerChoices):
        """In the order of the grid."""

        FLAKY = 0
        NEVER = 1
        ALWAYS = 2
        UNKNOWN = 3

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="tasks", db_index=False)
    key = models.CharField(max_length=500)
    fingerprint = models.CharField(max_length=64)
    facets = JSONText()  # What slices are made of: {"tag": ["refund"], "language": ["tr"]}.
    stability = models.SmallIntegerField(choices=Stability, default=Stability.UNKNOWN)
    tally = JSONText(default=Counter)  # See campaigns.reports.tally.
    content = JSONText()  # Task.dump()
    search_text = models.TextField()

    team_path = "campaign__team"
    objects: ClassVar[TeamManager[Self]] = TeamManager()

    class Meta:
        indexes = [models.Index(fields=["campaign", "stability", "id"])]
        constraints = [models.UniqueConstraint(fields=["campaign", "key"], name="one_campaign_task")]

    def as_task(self) -> Task:
        return Task.model_validate(self.content)


class Transcript(models.Model):
    """Apart from its trial, so that no list loads it and a campaign graded again can share it."""

    team = models.ForeignKey(Team, on_delete=models.CASCADE, related_name="+", db_index=False)
    messages = LongJSONText()

    objects: ClassVar[TeamManager[Self]] = TeamManager()


class Trial(models.Model):
    """Rows are written round by round, so the order of their ids is the order to run them in."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="trials", db_index=False)
    task = models.ForeignKey(CampaignTask, on_delete=models.CASCADE, related_name="trials", db_index=False)
    number = models.PositiveIntegerField()  # From 1, within its task.
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)

    lease = models.CharField(max_length=32, blank=True)
    leased_until = models.DateTimeField(null=True)
    lock = models.CharField(max_length=32, null=True)  # See campaigns.engine.locks.
    attempts = models.PositiveIntegerField(default=0)
    reruns = models.PositiveIntegerField(default=0)

    outcome = models.CharField(max_length=10, blank=True)
    seconds = models.FloatField(null=True)
    steps = models.PositiveIntegerField(null=True)
    # A waiting trial that has these two was recorded already, and waits only to be graded.
    transcript = models.ForeignKey(Transcript, null=True, on_delete=models.PROTECT, related_name="trials")
    result = JSONText(null=True)  # The TrialResult without its messages.

    team_path = "campaign__team"
    objects: ClassVar[TeamManager[Self]] = TeamManager()

    class Meta:
        indexes = [
            models.Index(fields=["campaign", "state", "id"]),
            models.Index(fields=["task", "number"]),
            models.Index(
                fields=["leased_until"], condition=models.Q(leased_until__isnull=False), name="leases"
            ),
        ]
        constraints = [
            models.UniqueConstraint(fields=["lock"], condition=HOLDS_A_LOCK, name="one_lock_holder")
        ]

    def full_result(self) -> TrialResult:
        messages = self.transcript.messages if self.transcript else []
        return TrialResult.model_validate({**self.result, "messages": messages})


class Relay(models.Model):
    """The command that makes a campaign's calls. Its visits do not wait for the campaign's lock."""

    campaign = models.OneToOneField(Campaign, on_delete=models.CASCADE, related_name="+")
    command = models.CharField(max_length=200, blank=True)
    seen_at = models.DateTimeField(null=True)

    team_path = "campaign__team"
    objects: ClassVar[TeamManager[Self]] = TeamManager()


class RelayCall(models.Model):
    """Lives from a worker's call until that worker has the reply."""

    campaign = models.ForeignKey(Campaign, on_delete=models.CASCADE, related_name="+")
    size = models.PositiveIntegerField()
    answered_by = models.CharField(max_length=200, blank=True)
    request = JSONText()
    reply = JSONText(null=True)

    team_path = "campaign__team"
    objects: ClassVar[TeamManager[Self]] = TeamManager()
