"""A campaign's settings: one schema for the YAML file, the API and the form."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from campaigns.gates import Gate
from campaigns.golden.task import GivenTask, Task
from campaigns.harness.agents import AnyAgent
from campaigns.harness.checks import AnyCheck
from campaigns.harness.checks.base import Check
from campaigns.harness.checks.policy import OnlyAfterConsent, Rule
from campaigns.harness.judges.judge import Judge
from campaigns.harness.judges.prompt import Probe
from campaigns.harness.judges.typer import Typer
from campaigns.harness.resampling import Resampling
from campaigns.harness.sandbox.environments import AnyEnvironment, Declared
from campaigns.harness.sandbox.faults import AnyFault
from campaigns.harness.sandbox.recording import Recording
from campaigns.harness.user import SimulatedUser
from evalhub.errors import Refusal
from evalhub.outbound.endpoints import SecretRef
from evalhub.schema import ADVANCED, Name, OrStored, Schema, chosen_by
from evalhub.text import dump_json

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
    seed: int = Field(
        0, description="The same seed gives the same tool faults again.", json_schema_extra=ADVANCED
    )

    @model_validator(mode="after")
    def _k_fits(self) -> Self:
        if self.k and self.k > self.trials:
            raise ValueError(
                f"k is {self.k}, but pass^{self.k} needs that many tries and there are {self.trials}"
            )
        return self


class Grading(Schema):
    checks: list[AnyCheck] = Field([], max_length=100)
    judges: list[Annotated[Judge, OrStored]] = Field([], max_length=20)
    gate: Gate = []
    environment: Annotated[AnyEnvironment, OrStored] | None = None
    policy_judge: Annotated[Judge, OrStored] | None = Field(
        None, description="Says whether the user agreed. Else the first judge does."
    )
    claim_judge: Annotated[Judge, OrStored] | None = Field(
        None, description="Says whether a failed try claimed success. Else its wording does."
    )

    @field_validator("policy_judge", "claim_judge", mode="before")
    @classmethod
    def _needs_no_question(cls, given: Any, about: ValidationInfo) -> Any:
        unused = {"name": str(about.field_name).removesuffix("_judge"), "question": "(EvalHub's own)"}
        return unused | given if isinstance(given, dict) else given

    @property
    def consent_judge(self) -> Judge | None:
        return self.policy_judge or next(iter(self.judges), None)

    def check_rules(self, tasks: Iterable[Task]) -> None:
        """Refuse a rule that could never be broken here, or never be decided."""
        policy: list[Check] = [*self.environment.policy] if self.environment else []
        for rule in (*policy, *self.checks, *(check for task in tasks for check in task.checks)):
            try:
                if isinstance(rule, OnlyAfterConsent) and not self.consent_judge:
                    raise ValueError("it needs a judge; give the campaign one, or a policy_judge")
                if (
                    isinstance(rule, Rule)
                    and self.environment
                    and rule not in policy
                    and not self.has_fixed_tools
                ):
                    self.environment.check_rule(rule)
            except ValueError as error:
                raise Refusal(f"The rule “{rule.name or rule.describe()}”: {error}.") from None

    @property
    def has_fixed_tools(self) -> bool:
        return bool(getattr(getattr(self, "agent", None), "tools", None))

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
        refs += [
            party.secret_refs() for party in (self.environment, self.policy_judge, self.claim_judge) if party
        ]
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
    probe: Probe | Literal["failure_type"] | None = Field(
        None, description="Set by a bias audit, or to have a model type failures."
    )

    @model_validator(mode="after")
    def _judges_may_type_failures(self) -> Self:
        if self.probe == "failure_type":
            self.judges = [Typer.parse(judge.dump()) for judge in self.judges]
        return self

    resampling: SkipJsonSchema[Resampling | None] = None  # Set by a consistency analysis.

    def secret_refs(self, tasks: Iterable[Task]) -> set[SecretRef]:
        return {
            *(self.resampling.model.secret_refs() if self.resampling else ()),
            *super().secret_refs(tasks),
        }


class CampaignSpec(Grading, RunSettings):
    golden_set: Annotated[GoldenSetSpec, chosen_by(_by_name, [GoldenSetSpec, str])]
    golden_version: int | None = Field(None, ge=1, le=10**9)
    agent: Annotated[AnyAgent, OrStored]
    simulated_user: Annotated[SimulatedUser, OrStored] | None = Field(
        None, description="Plays the tasks that have a `user` goal."
    )
    faults: list[AnyFault] = Field([], max_length=50)
    recording: SkipJsonSchema[Recording | None] = None  # Set by a shadow run.
    relay: bool = Field(False, description="A command makes the calls to the agent, and holds its keys.")
    commit: Name | None = Field(None, description="Of the agent's code.")
    branch: Name | None = Field(None, description="A run on a side branch stays out of the series' history.")
    main_branch: Name | None = Field(None, description="If it is neither main nor master.")

    @model_validator(mode="after")
    def _functions_go_by_relay(self) -> Self:
        self.relay |= self.agent.kind == "python"
        return self

    @model_validator(mode="after")
    def _tools_are_in_reach(self) -> Self:
        if self.faults and not self.environment:
            raise ValueError(
                "faults: they strike an environment's tools, and the campaign has no environment"
            )
        for number, fault in enumerate(self.faults):
            try:
                assert self.environment
                self.environment.check_tool_names(fault.tools)
            except ValueError as error:
                raise ValueError(f"faults[{number}].tools: {error}") from None
        request = getattr(self.agent, "request", None)
        gets_urls = request is None or any(name in dump_json(request) for name in ("tools_url", "mcp_url"))
        if (self.recording or isinstance(self.environment, Declared)) and not gets_urls:
            raise ValueError(
                "agent.request: it uses neither {{ tools_url }} nor {{ mcp_url }}, "
                "so the agent could not reach the environment's tools"
            )
        return self

    def check_state(self, task: Task) -> None:
        try:
            if self.recording and not task.is_replay:
                raise ValueError("it has no recording; only a shadow run answers from one")
            if self.environment:
                self.environment.check_task(task)
            elif task.expected_state:
                raise ValueError(
                    "it has an expected state, but the campaign has no environment to check that in. "
                    "Give the campaign an environment"
                )
        except ValueError as error:
            raise Refusal(f"The task “{task.mention}”: {error}.") from None

    @property
    def is_on_side_branch(self) -> bool:
        return self.branch not in (None, *([self.main_branch] if self.main_branch else ["main", "master"]))

    def secret_refs(self, tasks: Iterable[Task]) -> set[SecretRef]:
        user = self.simulated_user.secret_refs() if self.simulated_user else []
        return {*([] if self.relay else self.agent.secret_refs()), *user, *super().secret_refs(tasks)}
