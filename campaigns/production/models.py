from typing import ClassVar, Self

from django.db import models
from django.urls import reverse

from campaigns.engine.models import Transcript
from campaigns.golden.task import MAX_TURNS, Provenance, Task, Turn
from campaigns.harness.results import Outcome, TrialResult
from campaigns.intake.traces.span import Span
from evalhub.db import JSONText, LongJSONText
from evalhub.teams.models import Team, TeamOwned
from evalhub.teams.scoping import TeamManager
from evalhub.text import digest
from evalhub.transcripts.messages import Message

MARK_LENGTH = 24


class Thumbs(models.TextChoices):
    UP = "up"
    DOWN = "down"


class Conversation(TeamOwned):
    """What an agent and one of its users said in production, with personal data masked."""

    key = models.CharField(max_length=200)  # The conversation's id, or else its trace's.
    agent_name = models.CharField(max_length=200)
    agent_version = models.CharField(max_length=200, blank=True)
    end_user = models.CharField(max_length=64, blank=True, db_index=True)  # See `end_user_digest`.
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    changed_at = models.DateTimeField()  # When its record last changed here. A signal leaves it alone.
    # Trials may share it. One that they share is never rewritten: the conversation gets a new one.
    transcript = models.ForeignKey(Transcript, on_delete=models.PROTECT, related_name="conversations")

    opening = models.CharField(max_length=200, blank=True)  # The user's first words, for lists.
    search_text = models.TextField(blank=True)
    turns = models.PositiveIntegerField(default=0)  # The user's messages.
    steps = models.PositiveIntegerField(default=0)
    model = models.CharField(max_length=200, blank=True)
    usage = JSONText(null=True)
    cost = models.FloatField(null=True)
    seconds = models.FloatField(null=True)  # The agent's own time, without the user's.
    error = models.TextField(blank=True)  # Why the agent failed to answer, if it did.
    tools = LongJSONText(default=list)  # Each {"name", "description", "parameters"}, where the source told.
    seals = JSONText(default=list)  # See campaigns.intake.traces.masking.

    thumbs = models.CharField(max_length=4, choices=Thumbs, blank=True)
    is_handed_off = models.BooleanField(default=False)
    is_simulated = models.BooleanField(default=False)
    is_counted = models.BooleanField(default=False)  # In its day's figures. Any change or signal unsets it.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "key"], name="one_conversation")]
        indexes = [
            models.Index(fields=["team", "started_at"]),
            models.Index(fields=["team", "agent_name", "started_at"]),
            models.Index(fields=["team", "id"], condition=models.Q(is_counted=False), name="uncounted"),
        ]

    def __str__(self) -> str:
        return self.opening or self.key

    def get_absolute_url(self) -> str:
        return reverse("conversation", args=[self.pk])

    @property
    def messages(self) -> list[Message]:
        """Empty where the agent's spans carry no content."""
        return [Message.model_validate(message) for message in self.transcript.messages]

    def as_result(self) -> TrialResult:
        """The record of a trial that waits to be graded."""
        return TrialResult(
            outcome=Outcome.ERROR if self.error else Outcome.UNSCORED,
            reason=self.error,
            messages=self.messages,
            usage=self.usage,
            cost=self.cost,
            seconds=self.seconds,
            steps=self.steps,
        )

    @property
    def task_id(self) -> str:
        """Not its own key, which may name a person, and which no erasure could take out of a task's id."""
        return f"conversation-{self.pk}"

    @property
    def provenance(self) -> Provenance:
        mark = digest([self.pk, self.created_at.timestamp()])[:MARK_LENGTH]
        return Provenance(id=self.pk, mark=mark, user=self.end_user[:MARK_LENGTH] or None, is_replay=True)

    def as_task(self) -> Task:
        """What the user said: the first message as the input, and the later ones as turns."""
        said = [m.content for m in self.messages if m.role == "user" and m.content.strip()] or [""]
        turns = [Turn(input=text) for text in said[1 : MAX_TURNS + 1]]
        return Task(id=self.task_id, input=said[0], turns=turns, from_conversation=self.provenance)


class EarlySignal(TeamOwned):
    """Lives from a signal's arrival until that of its conversation."""

    key = models.CharField(max_length=200)
    thumbs = models.CharField(max_length=4, choices=Thumbs, blank=True)
    is_handed_off = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "key"], name="one_early_signal")]


class TracePart(models.Model):
    """The spans of one trace that came in one request. They are kept for as long as their conversation."""

    team = models.ForeignKey(Team, on_delete=models.CASCADE, related_name="+", db_index=False)
    trace_id = models.CharField(max_length=200)
    digest = models.CharField(max_length=16)  # Of its spans' ids, so that a request sent twice is kept once.
    received_at = models.DateTimeField(auto_now_add=True)
    is_new = models.BooleanField()  # Not yet in its conversation.
    has_steps = models.BooleanField()
    # None for a trial's spans, and for a trace that shows no agent at work.
    conversation = models.ForeignKey(Conversation, null=True, on_delete=models.CASCADE, related_name="parts")
    spans = LongJSONText()

    objects: ClassVar[TeamManager[Self]] = TeamManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "trace_id", "digest"], name="one_trace_part")]
        indexes = [
            models.Index(fields=["team", "id"], condition=models.Q(is_new=True), name="new_parts"),
            models.Index(fields=["received_at"], condition=models.Q(conversation=None), name="loose_parts"),
        ]

    def read(self) -> list[Span]:
        return [Span(**span) for span in self.spans]


class Inbox(models.Model):
    """A team's conversations change under this row's lock."""

    team = models.OneToOneField(Team, on_delete=models.CASCADE, related_name="+")

    objects: ClassVar[TeamManager[Self]] = TeamManager()
