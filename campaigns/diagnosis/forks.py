"""Where a flaky task's passing and failing trials part, in words and as a tree. No model is called."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from campaigns.diagnosis.decisions import Call
from campaigns.diagnosis.paths import (
    Difference,
    Effect,
    Kind,
    Path,
    arguments_of,
    changed_arguments,
    effect_of,
)
from evalhub.text import shorten

MOST_FINDINGS = 3
MOST_BRANCHES = 5
MOST_STEPS = 12
MOST_ENDS = 12


class Finding(BaseModel):
    kind: Kind
    tool: str
    sentence: str  # Names of tools and arguments are in backticks.
    failing: int  # The failing trials that show it.
    trial: int  # One of them,
    message: int | None  # and the place in its transcript.


class Step(BaseModel):
    tool: str
    arguments: str  # Only those that tell it from the tool's other calls.
    has_failed: bool
    decides: bool


class End(BaseModel):
    id: int
    number: int
    look: str  # Its outcome.


class Branch(BaseModel):
    """Steps that its trials share. After them some end, and the others go on."""

    steps: list[Step]
    passed: int
    failed: int
    ends: list[End]
    not_drawn: int
    branches: list["Branch"]


class Fork(BaseModel):
    task: str
    summary: str
    passed: int
    failed: int
    passing_trial: int
    findings: list[Finding]
    tree: Branch


class _Case(NamedTuple):
    path: Path
    difference: Difference


def find_fork(task: str, paths: Sequence[Path], found: dict[int, list[Difference]]) -> Fork:
    """`found` has the differences of each failing trial."""
    passing = [path for path in paths if path.has_passed]
    groups: dict[tuple[Kind, str], dict[int, _Case]] = defaultdict(dict)
    for path in paths:
        for one in found.get(path.trial, ()):
            groups[one.kind, one.tool].setdefault(path.trial, _Case(path, one))
    ranked = sorted(
        (list(group.values()) for group in groups.values()),
        key=lambda cases: (-len(cases), not cases[0].difference.tool, cases[0].difference.weight),
    )
    # Every failing trial gets its explanation before any gets a second.
    explained: set[int] = set()
    first, second = list[list[_Case]](), list[list[_Case]]()
    for cases in ranked:
        trials = {case.path.trial for case in cases}
        if not trials <= explained:
            first.append(cases)
        elif cases[0].difference.weight == Effect.WRITE:
            second.append(cases)
        explained |= trials
    findings = [
        Finding(
            kind=cases[0].difference.kind,
            tool=cases[0].difference.tool,
            sentence=_sentence(cases, passing, found, any(cases is one for one in first)),
            failing=len(cases),
            trial=cases[0].path.trial,
            message=cases[0].difference.place,
        )
        for cases in (first + second)[:MOST_FINDINGS]
    ]
    return Fork(
        task=task,
        summary=" ".join(finding.sentence for finding in findings),
        passed=len(passing),
        failed=len(found),
        passing_trial=passing[0].trial,
        findings=findings,
        tree=_tree(paths, {finding.tool for finding in findings}),
    )


def _sentence(
    cases: list[_Case], passing: list[Path], found: dict[int, list[Difference]], is_news: bool
) -> str:
    """`is_news`: no earlier sentence has spoken for all of these trials."""
    failures = len(found)
    path, one = cases[0]
    count, tool = len(cases), f"`{shorten(one.tool, 80)}`"
    they, s = _failing(count, failures), "s" * (count == 1)
    good = "the passing trial" if len(passing) == 1 else "the passing trials"
    good_s = "s" * (len(passing) == 1)
    verdict = f" The verdict: {path.objection}" if path.objection else ""
    doubt = verdict if one.weight >= Effect.LOOKUP else ""
    match one:
        case Difference("missing", theirs=Call() as call):
            if any(act.call.name == one.tool for case in cases for act in case.path.acts):
                lacking = sum(
                    other.kind == "missing" and other.tool == one.tool for other in found[path.trial]
                )
                calls = (
                    "the call"
                    if lacking == 1
                    else f"up to {lacking} calls"
                    if count > 1
                    else f"{lacking} calls"
                )
                return f"{they} leave{s} out {calls} to {tool}{_with(call, lacking > 1)} that {good} make{good_s}.{doubt}"
            instead = _instead([case.path for case in cases]) if is_news else ""
            if count == failures:
                none = (
                    f". Of the {count:,} that fail, {instead}"
                    if count > 1
                    else f". The failing one {instead}"
                )
                return f"Only {good} call{good_s} {tool}{_with(call)}{none if instead else ''}.{doubt}"
            but = f" Of these, {instead}." if count > 1 else f" It {instead}."
            return f"{they} never call{s} {tool}{_with(call)}, which {good} call{good_s}.{but if instead else ''}{doubt}"
        case Difference("extra", own=Call() as call):
            if path.done[call] > 1:
                return f"{they} call{s} {tool}{_with(call)} {path.done[call]} times, more often than any passing trial."
            example = _with(call, len({case.difference.own for case in cases}) > 1)
            if any(other.name == one.tool for good_path in passing for other in good_path.done):
                return (
                    f"{they} make{s} one more call to {tool}{example}, which no passing trial makes.{doubt}"
                )
            tried = (act.error for other in passing for act in other.acts if act.call.name == one.tool)
            if error := next(tried, ""):
                return f"{they} get{s} a call to {tool} through{example}. In passing trials the tool only ever refuses (“{error}”)."
            return f"{they} call{s} {tool}{example}. No passing trial does.{doubt}"
        case Difference("arguments", theirs=Call() as theirs):
            names = [
                name
                for name, _ in Counter(n for case in cases for n in _changed(case.difference)).most_common()
            ]
            values = "; ".join(_values(name, cases) for name in names[:2])
            more = f"; and {len(names) - 2} more" if len(names) > 2 else ""
            return f"{they} call{s} {tool} with other arguments: {values}{more}.{doubt}"
        case Difference("refused"):
            return f"{they} tr{'ies' if s else 'y'} {tool}, get{s} “{one.error}”, and never make{s} the call that works in {good}."
        case Difference("order", own=Call() as call):
            return f"{they} call{s} `{call.name}` before {tool}. Every passing trial does it the other way round.{verdict}"
        case Difference("stuck"):
            return f"{they} keep{s} calling {tool} and getting errors (“{one.error}”). No passing trial meets one there."
        case Difference("runs_on"):
            most, own = max(len(p.acts) for p in passing), sum(act.call.name == one.tool for act in path.acts)
            return (
                f"{they} run{s} on and end{s} without a reply: {len(path.acts)} calls, {own} of them to {tool}, "
                f"where passing takes {most} at most."
            )
        case Difference("crash"):
            after = f" after calling {tool}" if one.tool else ""
            return f"{they} end{s} in an error{after}: {path.objection}"
    if any(path.reply == other.reply and path.done == other.done for other in passing):
        if path.last_step is None:
            return f"{they} ha{'s' if s else 've'} no transcript to compare.{verdict}"
        return f"{they} make{s} the same calls and the same last reply as a passing one, so look at the grading.{verdict}"
    calls_alike = "make" + s + " every call that matters, but " if passing[0].acts else ""
    return (
        f"{they} {calls_alike}answer{s} “{shorten(path.reply, 100)}” where a passing one answers "
        f"“{shorten(passing[0].reply, 100)}”.{verdict}"
    )


def _failing(count: int, failures: int) -> str:
    if count < failures:
        return f"{count:,} of the {failures:,} failing trials"
    return {1: "The failing trial", 2: "Both failing trials"}.get(count, f"All {count:,} failing trials")


def _listed(call: Call, names: Iterable[str]) -> str:
    values = arguments_of(call)
    shown = [f"{shorten(name, 40)}: {shorten(values[name], 40)}" for name in names if name in values]
    return ", ".join(shown[:3] + ["…"] * (len(shown) > 3))


def _with(call: Call, is_example: bool = False) -> str:
    def rank(name: str) -> tuple[bool, bool, bool]:
        """The id of what the tool acts on says most, and nested arguments least."""
        return (
            "[" in name,
            name.lower().removesuffix("id").strip("_") not in call.name.lower(),
            "id" not in name,
        )

    listed = _listed(call, sorted(arguments_of(call), key=rank))
    return f" ({'such as ' * is_example}{listed})" if listed else ""


def _instead(paths: list[Path]) -> str:
    handovers = [[a.call.name for a in p.acts if effect_of(a.call.name) == Effect.HANDOVER] for p in paths]
    tool = next((names[0] for names in handovers if names), "")
    ways = [
        (sum(map(bool, handovers)), "hand", f"over with `{shorten(tool, 80)}`"),
        (sum(not path.acts for path in paths), "call", "no tool at all"),
    ]
    return " and ".join(
        f"{f'{n:,} ' * (len(paths) > 1)}{verb}{'s' * (n == 1)} {rest}" for n, verb, rest in ways if n
    )


def _changed(one: Difference) -> list[str]:
    return changed_arguments(one.theirs, one.own) if one.theirs and one.own else []


def _values(name: str, cases: list[_Case]) -> str:
    def either(calls: Iterable[Call | None]) -> str:
        values = dict.fromkeys(shorten(arguments_of(c).get(name, "left out"), 60) for c in calls if c)
        return " or ".join(list(values)[:3])

    differing = [case.difference for case in cases if name in _changed(case.difference)]
    own, theirs = either(one.own for one in differing), either(one.theirs for one in differing)
    return f"`{shorten(name, 60)}` is {own} instead of {theirs}"


_Key = tuple[Call, bool]  # A call, and whether it failed.


def _tree(paths: Sequence[Path], deciding: set[str]) -> Branch:
    """Look-ups that decide nothing are left out, or no two trials would share a branch."""

    def keys(path: Path) -> list[_Key]:
        drawn: list[_Key] = []
        for act in path.acts:
            name, is_write = act.call.name, effect_of(act.call.name) == Effect.WRITE
            has_worked = any(call.name == name for call in path.done)
            if act.error and name in deciding and not has_worked:
                key = (Call(name, "{}"), True)
            elif not act.error and (name in deciding or effect_of(name) != Effect.LOOKUP):
                key = (act.call, False)
            else:
                continue
            if key not in drawn or (is_write and not act.error):
                drawn.append(key)
        return drawn[:MOST_STEPS]

    routes = [(path, keys(path)) for path in paths]
    seen: dict[str, set[Call]] = defaultdict(set)
    for call in {call for _, route in routes for call, has_failed in route if not has_failed}:
        seen[call.name].add(call)

    def step(key: _Key) -> Step:
        call, has_failed = key
        others = sorted(seen[call.name])[:50]
        telling = dict.fromkeys(name for other in others for name in changed_arguments(call, other))
        arguments = _listed(call, telling or arguments_of(call))
        return Step(
            tool=shorten(call.name, 80),
            arguments=arguments,
            has_failed=has_failed,
            decides=call.name in deciding,
        )

    def branch(group: list[tuple[Path, list[_Key]]], start: int) -> Branch:
        depth = start
        while len({tuple(route[depth : depth + 1]) for _, route in group}) == 1 and depth < len(group[0][1]):
            depth += 1
        onward = defaultdict(list)
        for path, route in group:
            onward[route[depth] if depth < len(route) else None].append((path, route))
        ends = [
            End(id=p.trial, number=p.number, look=p.result.outcome.value) for p, _ in onward.pop(None, [])
        ]
        ways = sorted(onward.values(), key=lambda way: (not any(p.has_passed for p, _ in way), -len(way)))
        passed = sum(path.has_passed for path, _ in group)
        return Branch(
            steps=[step(key) for key in group[0][1][start:depth]],
            passed=passed,
            failed=len(group) - passed,
            ends=ends[:MOST_ENDS],
            not_drawn=len(ends[MOST_ENDS:]) + sum(map(len, ways[MOST_BRANCHES:])),
            branches=[branch(way, depth) for way in ways[:MOST_BRANCHES]],
        )

    return branch(routes, 0)
