"""Which replies of a conversation a check reads."""

from dataclasses import replace

from campaigns.golden.task import Task
from campaigns.harness.checks.base import AnswerCheck, Check, Evidence
from campaigns.harness.results import Score
from evalhub.transcripts.messages import Message, final_reply


async def score_turns(check: Check, evidence: Evidence, task: Task) -> list[Score]:
    """A check on the expected answer grades each turn that has one. Any other grades the trial, once."""
    if task.user and not any(turn.expected for turn in task.turns):
        return [await _score_any_reply(check, evidence)]
    if not task.turns:
        return [await check.score(evidence)]
    replies = _replies(evidence.messages)
    expected = {number: text for number, text in enumerate(task.expected_by_turn(), 1) if text}
    if not isinstance(check, AnswerCheck) or check.value or not expected:
        output = "\n\n".join(map(final_reply, replies)) if check.reads_every_reply else evidence.output
        return [await check.score(replace(evidence, output=output))]
    scores = []
    for number, text in expected.items():
        reply = replies[number - 1] if number <= len(replies) else []
        score = await check.score(replace(evidence, expected=text, output=final_reply(reply), messages=reply))
        if not reply:
            score.passed, score.reason = None, "The transcript has no reply to this turn."
        score.name += f" (turn {number})"
        scores.append(score)
    return scores


async def _score_any_reply(check: Check, evidence: Evidence) -> Score:
    """A simulated user talks on after the answer, so the last reply is often just a goodbye."""
    said = [
        message.content for message in evidence.messages if message.role == "assistant" and message.content
    ]
    if check.reads_every_reply:
        return await check.score(replace(evidence, output="\n\n".join(said)))
    if not isinstance(check, AnswerCheck) or len(said) < 2:
        return await check.score(evidence)
    scores = [await check.score(replace(evidence, output=text)) for text in said]
    if scores[-1].passed is False:
        scores[-1].reason += " No earlier reply passes either."
    return next((score for score in scores if score.passed), scores[-1])


def _replies(messages: list[Message]) -> list[list[Message]]:
    """What the agent did after each of the user's messages, the first of which is not among `messages`."""
    replies: list[list[Message]] = [[]]
    for message in messages:
        if message.role == "user":
            replies.append([])
        else:
            replies[-1].append(message)
    return replies
