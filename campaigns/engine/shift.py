"""One worker's part in one campaign."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django_scopes import scope

from campaigns.engine import ledger
from campaigns.engine.ledger import Attempt, Ended, Job
from campaigns.engine.lifecycle import Status, lock, set_status
from campaigns.engine.models import DENIALS_ADVICE, Campaign
from campaigns.engine.pacing import CampaignPace, Hold
from campaigns.engine.relay_caller import Mailbox, RelayCaller
from campaigns.engine.returned_spans import ReturnedSpans
from campaigns.environments.hosting import HostedStage
from campaigns.environments.versions import campaign_environment
from campaigns.golden.attachments import load_files
from campaigns.golden.task import Task
from campaigns.harness.grade import grade_trial
from campaigns.harness.play import play_trial
from campaigns.harness.record import Denied
from campaigns.harness.results import Outcome, TrialResult
from campaigns.spec import CampaignSpec, RegradeSpec
from evalhub.errors import Refusal
from evalhub.outbound.calls import Caller, Halted
from evalhub.outbound.client import Blocked, Client
from evalhub.outbound.endpoints import Secrets
from evalhub.outbound.model import Model
from evalhub.teams.secrets import reveal_secrets

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.25
# Trials that start or end together would wait on each other's rows in every round.
BATCH = 16
STAGGER_SECONDS = 0.002

InDatabase = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class Plan:
    campaign_id: int
    team_id: int
    spec: CampaignSpec | RegradeSpec
    secrets: Secrets
    environment_id: int | None


def load_plan(campaign_id: int) -> Plan | None:
    """None if the campaign cannot go on, in which case it is paused with the cause."""
    campaign = Campaign.objects.select_related("team").get(pk=campaign_id)
    try:
        with scope(team=campaign.team):
            given = campaign.spec | {"environment": campaign_environment(campaign)}
            spec = (RegradeSpec if campaign.only_grades else CampaignSpec).parse(given)
            with_secrets = campaign.tasks.filter(content__contains="secret").values_list("content", flat=True)
            secrets = reveal_secrets(spec.secret_refs(map(Task.parse, with_secrets)))
    except Refusal as cause:
        with transaction.atomic():
            campaign, now = lock(campaign_id)
            if campaign.status == Status.RUNNING:
                set_status(campaign, Status.PAUSED, now, str(cause))
        return None
    for model in (getattr(spec, "agent", None), *spec.judges, spec.policy_judge):
        if isinstance(model, Model):
            model.is_priced()  # Loads the price list here, where it cannot add to a trial's time.
    return Plan(campaign_id, campaign.team_id, spec, secrets, campaign.environment_id)


class Shift:
    def __init__(self, plan: Plan, client: Client, in_database: InDatabase) -> None:
        self.plan, self.client, self.in_database = plan, client, in_database
        self.lease = uuid.uuid4()
        self.in_flight: dict[Attempt, asyncio.Task[None]] = {}
        self.ended: list[Ended] = []
        self.changed = asyncio.Event()
        self.hold = Hold()
        self.spans = ReturnedSpans(plan.team_id, in_database)
        self.is_leaving = False
        rate = plan.spec.requests_per_minute if isinstance(plan.spec, CampaignSpec) else None
        reserve = partial(in_database, ledger.reserve_call, plan.campaign_id, 60 / rate) if rate else None
        self.agent_pace, self.grading_pace = CampaignPace(self.hold, reserve), CampaignPace(self.hold)
        self.agent_caller: Callable[..., Caller] = Caller
        if isinstance(plan.spec, CampaignSpec) and plan.spec.relay:
            self.agent_caller = partial(
                RelayCaller, mailbox=Mailbox(plan.campaign_id, self.hold, in_database)
            )

    def leave(self) -> None:
        """Take no more trials, and end when those under way have."""
        self.is_leaving = True
        self.hold.halted.set()
        self.changed.set()

    async def work(self, room: Callable[[], int], leasing: asyncio.Lock) -> None:
        """Top up the leases as trials end. Whatever ends during one exchange goes into the next, in bulk."""
        renew_at, trials_done = 0.0, 0
        try:
            while self.in_flight or self.ended or not self.is_leaving:
                async with leasing:  # Else two shifts could count on the same free slot.
                    ended, self.ended = self.ended[:BATCH], self.ended[BATCH:]
                    if not self.ended:
                        self.changed.clear()
                    renew = []
                    if time.monotonic() >= renew_at:
                        renew = [attempt.trial_id for attempt in self.in_flight]
                        renew_at = time.monotonic() + settings.LEASE_SECONDS / 4
                    standing = await self.in_database(
                        ledger.exchange,
                        self.plan.campaign_id,
                        self.lease.hex,
                        ended=ended,
                        renew=renew,
                        room=0 if self.is_leaving else room(),
                        hold_for=self.hold.left,
                    )
                    for place, job in enumerate(standing.jobs):
                        delay = STAGGER_SECONDS * max(0, place - BATCH)
                        self.in_flight[job.attempt] = asyncio.create_task(
                            self._run(job, standing.counts_denials, delay)
                        )
                if standing.status == Status.CANCELLED:
                    return
                if standing.status != Status.RUNNING and not self.is_leaving:
                    self.leave()
                if standing.trials_done > trials_done:
                    trials_done, self.hold.since = standing.trials_done, None
                if standing.held_for > self.hold.left + IDLE_SECONDS:
                    self.hold.extend(standing.held_for)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.changed.wait(), IDLE_SECONDS)
        finally:
            for task in self.in_flight.values():
                task.cancel()

    async def _play(self, job: Job, task: Task, agent_caller: Caller, caller: Caller) -> TrialResult:
        plan = self.plan
        assert isinstance(plan.spec, CampaignSpec)  # Trials that are graded again come with records.
        # Unique to the attempt, across installations too: an agent may cache by it.
        conversation_id = str(uuid.uuid5(self.lease, str(job.attempt)))
        record = await play_trial(
            plan.spec,
            task,
            job.number,
            conversation_id,
            agent_caller=agent_caller,
            caller=caller,
            hosted_stage=partial(
                HostedStage,
                attempt=job.attempt,
                environment_id=plan.environment_id,
                in_database=self.in_database,
            ),
        )
        await self.spans.join(plan.spec, task, conversation_id, record)
        return record

    async def _run(self, job: Job, counts_denials: bool, delay: float) -> None:
        if delay:
            await asyncio.sleep(delay)
        plan, record = self.plan, job.record
        caller = Caller(self.client, plan.secrets, self.grading_pace)
        agent_caller = self.agent_caller(
            self.client, plan.secrets, self.agent_pace, counts_denials=counts_denials
        )
        try:
            task = Task.model_validate(job.task)
            if task.all_files and (not record or getattr(plan.spec, "resampling", None)):
                await self.in_database(load_files, plan.team_id, task)
            record = record or await self._play(job, task, agent_caller, caller)
            ended = Ended(job.attempt, await grade_trial(plan.spec, record, task, caller), is_graded=True)
        except Halted:
            ended = Ended(job.attempt, record)
        except Denied as cause:
            ended = Ended(job.attempt, blocked_by=f"{cause} {DENIALS_ADVICE}")
        except Blocked as cause:
            ended = Ended(job.attempt, record, blocked_by=str(cause))
        except Exception as fault:
            log.exception("Trial %s failed inside EvalHub", job.attempt.trial_id)
            reason = f"EvalHub itself failed ({type(fault).__name__}). The worker's log has the details."
            result = (record or TrialResult(outcome=Outcome.UNSCORED)).model_copy()
            result.reason = result.reason or reason
            ended = Ended(job.attempt, result, is_graded=True)
        del self.in_flight[job.attempt]
        self.ended.append(ended if record else replace(ended, wasted=agent_caller.spent))
        self.changed.set()
