"""The agent's turns at one task, as an ungraded record."""

from collections.abc import Awaitable, Callable

from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.conversation import Conversation
from campaigns.harness.results import Outcome, TrialResult
from campaigns.harness.tracing import traceparent
from campaigns.harness.user import Player, UserBlocked, UserBroke
from evalhub.outbound.calls import DENIALS, Caller
from evalhub.outbound.client import BadReply, Blocked, ProviderFault
from evalhub.transcripts.messages import count_steps

# How an agent is given its turn. An environment has its own way, to hand over the tools.
Answer = Callable[[Agent, Conversation, Caller], Awaitable[None]]


class Denied(Blocked):
    """The agent answered 403 or 404, perhaps to this task alone."""


def _answer(agent: Agent, conversation: Conversation, caller: Caller) -> Awaitable[None]:
    return agent.answer(conversation, caller)


async def record_trial(
    agent: Agent,
    task: Task,
    conversation_id: str,
    caller: Caller,
    player: Player | None = None,
    answer: Answer = _answer,
) -> TrialResult:
    """The ungraded result. Raises Blocked if the agent cannot be reached at all."""
    asked = task.messages
    conversation = Conversation(conversation_id, task, [*agent.opening(), *asked])
    given = len(conversation.messages)
    await agent.prepare(conversation, caller)
    outcome, reason = Outcome.UNSCORED, ""

    def take_turn() -> Awaitable[None]:
        caller.traceparent = traceparent(agent.name, conversation_id, conversation.messages)
        return answer(agent, conversation, caller)

    try:
        if asked:
            await take_turn()
        for turn in task.later_turns:
            conversation.messages.append(turn.message)
            await take_turn()
        while player and (line := await player.next_line(conversation.messages)):
            conversation.messages.append(line)
            await take_turn()
    except UserBroke as cause:
        reason = f"The simulated user broke. {cause}"
    except UserBlocked:
        raise
    except Blocked as cause:
        blocked = Denied if cause.status in DENIALS else Blocked
        raise blocked(f"The agent could not be called. {cause}") from None
    except ProviderFault as cause:
        reason = str(cause)
    except BadReply as cause:
        outcome, reason = Outcome.ERROR, str(cause)
        conversation.seconds += cause.seconds
    finally:
        caller.spent = sum(filter(None, [*conversation.costs, player.cost if player else 0]))
    knows_steps = conversation.has_steps and not conversation.has_unread_steps
    return TrialResult(
        outcome=outcome,
        reason=reason,
        messages=conversation.messages,
        usage=conversation.usage,
        cost=conversation.cost,
        seconds=conversation.seconds,
        steps=count_steps(conversation.messages[given:]) if knows_steps else None,
        retries=caller.retries,
        user_cost=player.cost if player else 0,
        ending=player.ending(agent_failed=outcome == Outcome.ERROR) if player else None,
    )
