"""Checks on the wording of the final reply."""

import re
import string
from typing import Literal

from pydantic import Field, field_validator

from campaigns.harness.checks.base import AnswerCheck, Evidence, NoVerdict
from campaigns.harness.checks.languages import caseless, composed, is_turkish
from campaigns.harness.checks.patterns import compile_pattern, with_turkish_case
from evalhub.schema import ADVANCED
from evalhub.text import quoted, storable

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_AS_TYPED = str.maketrans("‘’ʼ“”\u2010\u2011", "'''\"\"--")
_NO_UNITS = str.maketrans("", "", "$%,")


class TextCheck(AnswerCheck):
    case_sensitive: bool = Field(
        False, title="Match case", description="Tell capitals from small letters.", json_schema_extra=ADVANCED
    )

    def plain(self, text: str, evidence: Evidence) -> str:
        """The text as it is compared: any run of white space is one space, and quotes are straight."""
        text = " ".join(text.split()).translate(_AS_TYPED)
        return composed(text) if self.case_sensitive else caseless(text, evidence.language)

    def search(self, evidence: Evidence) -> tuple[bool, str]:
        wanted = self.wanted(evidence)
        found = self.plain(wanted, evidence) in self.plain(evidence.output, evidence)
        return found, f"The reply {'contains' if found else 'does not contain'} {quoted(wanted)}."


class Equals(TextCheck):
    """The whole reply is the given text."""

    title = "Reply equals"
    type: Literal["equals"] = "equals"

    def describe(self) -> str:
        return f"Equals {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        wanted = self.wanted(evidence)
        if self.plain(wanted, evidence) == self.plain(evidence.output, evidence):
            return True, f"The reply is {quoted(wanted)}."
        return False, f"The reply is {quoted(evidence.output)}, not {quoted(wanted)}."


class Contains(TextCheck):
    """The given text appears somewhere in the reply."""

    title = "Reply contains"
    type: Literal["contains"] = "contains"

    def describe(self) -> str:
        return f"Contains {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        return self.search(evidence)


class NotContains(TextCheck):
    """The given text appears nowhere in the reply."""

    title = "Reply does not contain"
    reads_every_reply = only_forbids = True
    type: Literal["not_contains"] = "not_contains"

    def describe(self) -> str:
        return f"Does not contain {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        found, reason = self.search(evidence)
        return not found, reason


class Regex(TextCheck):
    """A regular expression matches some part of the reply."""

    title = "Reply matches a pattern"
    type: Literal["regex"] = "regex"
    value: str | None = Field(
        None, title="Pattern", description="In RE2 syntax. Leave empty to use the task's expected answer."
    )

    @field_validator("value")
    @classmethod
    def _is_a_pattern(cls, value: str | None) -> str | None:
        compile_pattern(value or "")
        return value

    def describe(self) -> str:
        return f"Matches {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        wanted = storable(composed(self.wanted(evidence)))
        turkish = is_turkish(evidence.language) and not self.case_sensitive
        try:
            pattern = compile_pattern(
                with_turkish_case(wanted) if turkish else wanted, case_sensitive=self.case_sensitive
            )
        except ValueError as error:
            raise NoVerdict(f"{error}.") from None
        if found := pattern.search(storable(composed(evidence.output.strip()))):
            return True, f"{quoted(found[0])} in the reply matches {quoted(wanted)}."
        return False, f"Nothing in the reply matches {quoted(wanted)}."


class QuasiExact(TextCheck):
    """The reply is the given number, list or words, apart from spacing and punctuation, as GAIA scores it."""

    title = "Quasi-exact match (GAIA)"
    type: Literal["quasi_exact"] = "quasi_exact"

    def describe(self) -> str:
        return f"Quasi-exact match with {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        wanted = self.wanted(evidence)
        # GAIA's prompt asks for this marker, and its scorer is given what follows.
        answer = re.split(r"(?i)final answer\**:\**", evidence.output)[-1]
        given, truth = ("".join(self.plain(text, evidence).split(" ")) for text in (answer, wanted))
        if _as_float(wanted) is not None:
            kind, same = "a number", _same_item(answer, wanted)
        elif re.search("[,;]", wanted):
            items, truths = re.split("[,;]", given), re.split("[,;]", truth)
            kind, same = "a list", len(items) == len(truths) and all(map(_same_item, items, truths))
        elif not truth.translate(_NO_PUNCTUATION):
            raise NoVerdict(f"{quoted(wanted)} is only punctuation, which this check ignores.")
        else:
            kind, same = "text", given.translate(_NO_PUNCTUATION) == truth.translate(_NO_PUNCTUATION)
        return (
            same,
            f"As {kind}, {quoted(answer)} {'matches' if same else 'does not match'} {quoted(wanted)}.",
        )


def _as_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _same_item(given: str, truth: str) -> bool:
    number = _as_float(truth)
    return given == truth if number is None else _as_float(given.translate(_NO_UNITS)) == number
