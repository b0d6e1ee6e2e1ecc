"""A campaign's settings: one schema for the YAML file, the API and the form."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from campaigns.gates import Gate
from campaigns.golden.task import GivenTask, Task
from campaigns.harness.agents import AnyAgent
from campaigns.harness.checks import AnyCheck
from campaigns.harness.judges.judge import Judge
from campaigns.harness.judges.prompt import Probe
from evalhub.outbound.endpoints import SecretRef
from evalhub.schema import ADVANCED, Name, Schema

MAX_TRIALS_PER_TASK = 200
MAX_TRIALS = 1_000_000
MAX_CONCURRENCY = 5000


class GoldenSetSpec(Schema):
    name: Name
    tasks: list[GivenTask] | None = None  # None: the stored set of that name.


def _by_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | int) else value


class RunSettings(Schema):
    name: Name = Field(description="Campaigns of one name form a series.")
    trials: int = Field(
        5, ge=1, le=MAX_TRIALS_PER_TASK, title="Tries per task", description="Each is a fresh conversation."
    )
    concurrency: int = Field(
        4, ge=1, le=MAX_CONCURRENCY, title="Tries at a time", description="As many as the agent can bear."
    )
    k: int | None = Field(
        None,
        ge=1,
        title="k",
        description="For pass^k. Empty: the tries per task.",
        json_schema_extra=ADVANCED,
    )
    task_limit: int | None = Field(
        None, ge=1, description="Run only this many tasks, spread over the set.", json_schema_extra=ADVANCED
    )
    requests_per_minute: float | None = Field(
        None, ge=0.1, description="The most calls to the agent.", json_schema_extra=ADVANCED
    )
    max_cost: float | None = Field(
        None,
        gt=0,
        title="Spending cap, in US dollars",
        description="The campaign pauses when it has spent this much.",
        json_schema_extra=ADVANCED,
    )

    @model_validator(mode="after")
    def _k_fits(self) -> Self:
        if self.k and self.k > self.trials:
            raise ValueError(
                f"k is {self.k}, but pass^{self.k} needs that many trials and there are {self.trials}"
            )
        return self


class Grading(Schema):
    checks: list[AnyCheck] = Field([], max_length=100)
    judges: list[Judge] = Field([], max_length=20)
    gate: Gate = []

    @model_validator(mode="after")
    def _judges_differ(self) -> Self:
        names = [judge.name for judge in self.judges] + [check.name for check in self.checks]
        for judge in self.judges:
            if names.count(judge.name) > 1:
                raise ValueError(f"“{judge.name}” names a judge and also another judge or check")
        return self

    def secret_refs(self, tasks: Iterable[Task]) -> set[SecretRef]:
        checks = [*self.checks, *(check for task in tasks for check in task.checks)]
        refs = [*(check.secret_refs() for check in checks), *(judge.secret_refs() for judge in self.judges)]
        return {ref for some in refs for ref in some}


class RegradeSpec(Grading):
    """How to grade a campaign's transcripts again."""

    name: Name
    concurrency: int = Field(4, ge=1, le=MAX_CONCURRENCY, title="Transcripts at a time")
    max_cost: float | None = Field(
        None, gt=0, title="Spending cap, in US dollars", description="Counts only what the judges spend."
    )
    golden_set: Name | None = Field(
        None, description="Take expected answers and tasks' checks from this set."
    )
    golden_version: int | None = Field(None, ge=1, le=10**9)
    expected: dict[str, str] = Field({}, description="Corrected answers, by task id.")
    keep_imported: bool | None = Field(None, description="Whether an imported verdict still counts.")
    probe: Probe | None = Field(None, description="Set by a bias audit.")


class CampaignSpec(Grading, RunSettings):
    golden_set: Annotated[GoldenSetSpec, BeforeValidator(_by_name)]
    golden_version: int | None = Field(None, ge=1, le=10**9)
    agent: AnyAgent
    relay: bool = Field(False, description="A command makes the calls to the agent, and holds its keys.")
    commit: Name | None = Field(None, description="Of the agent's code.")
    branch: Name | None = Field(None, description="A run on a side branch stays out of the series' history.")
    main_branch: Name | None = Field(None, description="If it is neither main nor master.")

    @model_validator(mode="after")
    def _functions_go_by_relay(self) -> Self:
        self.relay |= self.agent.kind == "python"
        return self

    @property
    def is_on_side_branch(self) -> bool:
        return self.branch not in (None, *([self.main_branch] if self.main_branch else ["main", "master"]))

    def secret_refs(self, tasks: Iterable[Task]) -> set[SecretRef]:
        return {*([] if self.relay else self.agent.secret_refs()), *super().secret_refs(tasks)}
