"""Which replies of a conversation a check reads."""

from dataclasses import replace

from campaigns.golden.task import Task
from campaigns.harness.checks.base import AnswerCheck, Check, Evidence
from campaigns.harness.checks.structure import JsonSchema
from campaigns.harness.results import Score
from evalhub.transcripts.messages import Message, final_reply


async def score_turns(check: Check, evidence: Evidence, task: Task) -> list[Score]:
    """A check on the expected answer grades each turn that has one. Any other grades the trial, once."""
    # A simulated user talks on after the script, so the task's own answer belongs to no one turn.
    script = task.model_copy(update={"expected": None}) if task.user else task
    expected = {number: text for number, text in enumerate(script.expected_by_turn(), 1) if text}
    if not (task.turns and expected and isinstance(check, AnswerCheck) and not check.value):
        return [await _score_once(check, evidence, task)]
    turns, scores = _turns(evidence.messages), []
    for number, text in expected.items():
        turn = turns[number - 1] if number <= len(turns) else []
        reply = [message for message in turn if message.role != "user"]
        given = [*evidence.given, *(m for t in turns[: number - 1] for m in t), *turn[: -len(reply) or None]]
        output = _all_said(reply) if check.only_forbids else final_reply(reply)
        score = await check.score(
            replace(evidence, expected=text, output=output, messages=reply, given=given)
        )
        if not reply:
            score.passed, score.reason = None, "The transcript has no reply to this turn."
        score.name += f" (turn {number})"
        scores.append(score)
    if task.user and task.expected:
        scores.append(await _score_once(check, replace(evidence, expected=task.expected), task))
    return scores


async def _score_once(check: Check, evidence: Evidence, task: Task) -> Score:
    if check.reads_every_reply and (check.only_forbids or task.user):
        return await check.score(replace(evidence, output=_all_said(evidence.messages)))
    if check.reads_every_reply and task.turns:
        output = "\n\n".join(map(final_reply, _turns(evidence.messages)))
        return await check.score(replace(evidence, output=output))
    if task.user and isinstance(check, AnswerCheck | JsonSchema):
        return await _score_any_reply(check, evidence)
    return await check.score(evidence)


async def _score_any_reply(check: Check, evidence: Evidence) -> Score:
    """A simulated user talks on after the answer, so the last reply is often just a goodbye."""
    replies = [
        replace(evidence, output=message.content, messages=evidence.messages[: place + 1])
        for place, message in enumerate(evidence.messages)
        if message.role == "assistant" and message.content
    ]
    if isinstance(check, JsonSchema):  # Here the answer can be told from the small talk.
        replies = [r for r in replies if r.output.lstrip().startswith(("{", "[", "```"))][-1:] or replies
    scores = [await check.score(reply) for reply in replies or [evidence]]
    if len(scores) > 1 and scores[-1].passed is False:
        scores[-1].reason += " No earlier reply passes either."
    unclear = next((score for score in scores if score.passed is None), scores[-1])
    return next((score for score in scores if score.passed), unclear)


def _all_said(messages: list[Message]) -> str:
    """With the text beside tool calls, which a user may be shown too."""
    return "\n\n".join(m.content for m in messages if m.role == "assistant" and m.content)


def _turns(messages: list[Message]) -> list[list[Message]]:
    """Each of the user's messages and what the agent did next. The first is not among `messages`."""
    turns: list[list[Message]] = [[]]
    for message in messages:
        if message.role == "user":
            turns.append([])
        turns[-1].append(message)
    return turns
