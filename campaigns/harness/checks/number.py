"""The number check. Where the verdict would rest on a guess, it gives none."""

import re
from decimal import Decimal
from itertools import islice
from typing import Any, Literal

from pydantic import Field, field_validator

from campaigns.harness.checks.base import AnswerCheck, Evidence, NoVerdict
from campaigns.harness.checks.languages import composed, decimal_sign
from campaigns.harness.checks.numerals import Numeral, find_numerals
from evalhub.schema import ADVANCED
from evalhub.text import as_text, quoted

MAX_NUMBERS = 10_000

_FILLER = r"(?:[\s:=*`$€£₺%~]|\b(?:is|about|approximately|yaklaşık)\b)*\Z"
_NAMED_ANSWER = re.compile(r"(?:\b(?:answer|cevap|yan[ıi]t)|\\boxed\{)" + _FILLER, re.I)
_CONCLUSION = re.compile(r"(?:[=≈]|\b(?:total|result|toplam|sonuç))" + _FILLER, re.I)
_UNIT = r"(?: ?[^\W\d]{1,12}|%)?"
_GOES_ON = re.compile(  # A sum, range or hedge.
    r" ?(?:[-–+*/x×÷^=,]|to) ?[$€£₺]?\d| \d+/\d| ?\\(?:times|cdot|div|pm|sqrt|frac)"
    rf"|{_UNIT}[ *,(]{{0,5}}(?:(?:n?or|maybe|perhaps|possibly|veya|ya da|belki) ?){{1,2}}[*$€£₺]*-?\d",
    re.I,
)
_NOT_BEFORE = re.compile(r"(?:(?<!\bif )\bnot|\bisn['’]t) [*$€£₺]*\Z", re.I)
_NOT_AFTER = re.compile(rf"\** değil(?:dir)?\b(?! mi)|{_UNIT} değil,? [*$€£₺]*\d", re.I)
_PART_BEFORE = re.compile(r"(?:[√∛^]|\\sqrt)[({]?\Z")
_PART_AFTER = re.compile(r"[⁻⁰¹²³⁴-⁹]|\^[({]?-?\d| ?(?:[¼-¾⅐-⅞√]|\\sqrt|(?:π|\\pi)\b)")


class Number(AnswerCheck):
    """The number in the reply is the given one, within a tolerance."""

    title = "Number"
    type: Literal["number"] = "number"
    value: str | None = Field(
        None, title="Number", description="Leave empty to use the task's expected answer."
    )
    tolerance: float = Field(0, ge=0, title="Tolerance", description="How far off it may be, either way.")
    relative_tolerance: float = Field(
        0,
        ge=0,
        title="Relative tolerance",
        description="The same as a share of the number: 0.01 is 1%. The wider tolerance counts.",
        json_schema_extra=ADVANCED,
    )
    which: Literal["answer", "first", "last", "any"] = Field(
        "answer",
        title="Which number counts",
        description="For a reply with several. With “answer”, a reply that leaves it unclear is unscored.",
        json_schema_extra=ADVANCED,
    )

    @field_validator("value", mode="before")
    @classmethod
    def _keep_decimal_point(cls, value: Any) -> Any:
        # As text, the float 1.234 would be over a thousand in Turkish; 1.2340 is the same everywhere.
        return f"{value}0" if isinstance(value, float) and re.search(r"\.\d{3}$", str(value)) else value

    @field_validator("value")
    @classmethod
    def _is_one_number(cls, value: str | None) -> str | None:
        if value and not any(_only_number(value, code) for code in ("en", "tr")):
            raise ValueError(f"{quoted(value)} is not one number")
        return value

    def describe(self) -> str:
        margins = [(self.tolerance, ""), (self.relative_tolerance * 100, "%")]
        within = " or ".join(f"{margin:g}{unit}" for margin, unit in margins if margin)
        return f"Number is {self.value or 'the expected answer'}" + (f" ± {within}" if within else "")

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        wanted = self.wanted(evidence)
        target = _only_number(wanted, evidence.language)
        if not target:
            raise NoVerdict(f"The expected answer {quoted(wanted)} is not one number.")
        reply = composed(evidence.output)
        chosen, role = self._choose(target, reply, evidence)
        if not chosen:
            return False, f"The reply gives no number in digits as its answer; expected {target.value:f}."
        right = [numeral for numeral in chosen if self._close(numeral.value, target.value)]
        if right and len(right) < len(chosen) and self.which != "any":
            raise NoVerdict(
                f"The reply holds several numbers ({_listed(chosen)}) and does not say which is its answer. "
                "Set “which” to first, last or any, or have the agent write “Answer: …”."
            )
        if right and all(_is_part(numeral, reply) for numeral in right):
            raise NoVerdict(
                f"{quoted(right[0].text)} is only a part of a power, root, fraction or multiple of π. "
                "Have the agent write its answer as a plain number."
            )
        if not right:
            self._rule_out_other_readings(chosen, target)
            if len({numeral.value for numeral in chosen}) > 1:
                return False, f"None of the reply's numbers ({_listed(chosen)}) is {self._goal(target)}."
        numeral = (right or chosen)[0]
        reason = f"{role}, {quoted(numeral.text)}, reads as {numeral.value:f}; expected {self._goal(target)}."
        if (numeral.doubts or target.doubts) and not decimal_sign(evidence.language):
            reason += " The task names no known language, so numbers are read as in English."
        return bool(right), reason

    def _choose(self, target: Numeral, reply: str, evidence: Evidence) -> tuple[list[Numeral], str]:
        """The numbers that may be the reply's answer, and what to call one of them."""
        numerals = list(islice(find_numerals(reply, evidence.language), MAX_NUMBERS + 1))
        if len(numerals) > MAX_NUMBERS:
            raise NoVerdict(f"The reply holds more than {MAX_NUMBERS:,} numbers.")
        numerals = _not_denied(numerals, reply)
        if len({numeral.value for numeral in numerals}) < 2:
            return numerals, "The reply's only number"
        if self.which == "first":
            return numerals[:1], "The reply's first number"
        if self.which == "last":
            return numerals[-1:], "The reply's last number"
        if self.which == "any":
            return numerals, "One of the reply's numbers"
        named = [numeral for numeral in numerals if _follows(_NAMED_ANSWER, numeral, reply)]
        if named and not _GOES_ON.match(reply, named[-1].end):
            return named[-1:], "The number given as the answer"
        asked = {numeral.value for numeral in find_numerals(_question(evidence), evidence.language)}
        if _follows(_CONCLUSION, numerals[-1], reply) and numerals[-1].value not in asked:
            return numerals[-1:], "The result that the reply ends on"
        asked |= {n.value for n in numerals if -n.value in asked and -n.value in n.doubts}  # “… minus 5”
        new = [numeral for numeral in numerals if numeral.value not in asked]
        if new and not any(self._close(value, target.value) for value in asked):
            return new, "The number that is not from the question"
        return numerals, "One of the reply's numbers"

    def _rule_out_other_readings(self, chosen: list[Numeral], target: Numeral) -> None:
        for numeral in chosen:
            for value in (numeral.value, *numeral.doubts):
                if any(self._close(value, goal) for goal in (target.value, *target.doubts)):
                    unclear = numeral if value != numeral.value else target
                    meanings = " or ".join(f"{meaning:f}" for meaning in (unclear.value, *unclear.doubts))
                    raise NoVerdict(
                        f"{quoted(unclear.text)} can mean {meanings}, and the verdict depends on which. "
                        "Give the task a language, and an expected number that reads only one way."
                    )

    def _margin(self, goal: Decimal) -> Decimal:
        return max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(goal))

    def _close(self, value: Decimal, goal: Decimal) -> bool:
        return abs(value - goal) <= self._margin(goal)

    def _goal(self, target: Numeral) -> str:
        margin = self._margin(target.value)
        return f"{target.value:f}" + (f" ± {margin.normalize():f}" if margin else "")


def _follows(cue: re.Pattern[str], numeral: Numeral, reply: str) -> bool:
    return bool(cue.search(reply, max(0, numeral.start - 40), numeral.start))


def _is_part(numeral: Numeral, text: str) -> bool:
    """As in 10², √2 or 1½. These are not worked out, or repeating “What is 10²?” would pass."""
    return _follows(_PART_BEFORE, numeral, text) or bool(_PART_AFTER.match(text, numeral.end))


def _only_number(text: str, language: str | None) -> Numeral | None:
    found = list(islice(find_numerals(text, language, maybe_plain=True), 2))
    return found[0] if len(found) == 1 and not _is_part(found[0], text) else None


def _not_denied(numerals: list[Numeral], reply: str) -> list[Numeral]:
    """“Not 41 or 42” keeps both, or the one that is left would pass for the answer."""
    goes_on = [False, *(bool(_GOES_ON.match(reply, numeral.end)) for numeral in numerals)]
    return [
        numeral
        for place, numeral in enumerate(numerals)
        if any(goes_on[place : place + 2])
        or not (_follows(_NOT_BEFORE, numeral, reply) or _NOT_AFTER.match(reply, numeral.end))
    ]


def _question(evidence: Evidence) -> str:
    """All that the user has said, in every turn so far."""
    asked = evidence.task.get("input")
    first = (
        [m["content"] for m in asked if m["role"] == "user"] if isinstance(asked, list) else [as_text(asked)]
    )
    return "\n".join(
        [*first, *(m.content for m in (*evidence.given, *evidence.messages) if m.role == "user")]
    )


def _listed(numerals: list[Numeral]) -> str:
    texts = list(dict.fromkeys(numeral.text for numeral in numerals))
    return "; ".join(texts[:6]) + ("; …" if len(texts) > 6 else "")
