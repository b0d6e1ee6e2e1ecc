"""Filters and tags that every template has."""

import html
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import nh3
from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from evalhub import text, wording
from evalhub.teams.models import COMMAND_LINE, NO_PERSON
from evalhub.transcripts.display import place_in_words

register = template.Library()

# Images stay as text: loading one would tell its host who read the transcript.
_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable("image")


def _tolerant(write: Callable[..., str]) -> Callable[..., str]:
    """A template hands over "" for what is missing."""
    return lambda value, digits=None: write(
        None if value == "" else value, *([] if digits is None else [digits])
    )


for _write in (wording.percent, wording.points, wording.span, wording.money, wording.duration):
    register.filter(_write.__name__, _tolerant(_write))
register.filter("rough_money", _tolerant(wording.rough_money))
register.filter(wording.change_from)
register.filter(text.counted)
register.filter(text.shorten)


@register.simple_tag
def trial_cells(cells: list[Any], current: object = None) -> SafeString:
    """A page may hold 12,000 of them, for which a template's loop takes a second."""
    trials = escape(reverse("trial", args=[0]).removesuffix("0/"))
    links = []
    for cell in map(dict, cells):
        look = html.escape(cell["look"])
        name, mark = f"Try {cell['number']:d}: {look}", ' aria-current="true"' * (cell["id"] == current)
        address = f"{trials}{cell['id']:d}/"
        links.append(f'<a class="cell {look}" href="{address}" title="{name}" aria-label="{name}"{mark}></a>')
    return mark_safe("".join(links))


@register.simple_tag
def gap_rounding(mean: Any, pass_hat: Any, gap: Any) -> dict[str, Any]:
    """How to show the three, so that rounding does not look like a wrong subtraction."""
    values = [estimate["value"] for estimate in (mean, pass_hat, gap) if estimate]
    if len(values) < 3 or abs(values[0] - values[1] - values[2]) > 1e-6:  # Not over the same tasks.
        return {"digits": 0, "note": ""}
    digits = wording.digits_to_add_up(*values)
    return {"digits": digits or 0, "note": "Worked out before rounding." if digits is None else ""}


@register.filter
def markdown(source: str) -> SafeString:
    return mark_safe(nh3.clean(_markdown.render(source), url_schemes={"http", "https", "mailto"}))


@register.filter
def backticks(sentence: str) -> SafeString:
    """What stands in backticks is set as code. All of it stays text."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.filter
def named(record: str) -> str:
    """The trail knows the command line and services by made-up addresses, which mean nothing to a reader."""

    def name(found: re.Match[str]) -> str:
        words = "the command line" if found[0] == COMMAND_LINE else f"the service {found[1]}"
        return words if found.start() else words.capitalize()

    return re.sub(rf"(?<![\w.+-])([\w-]+){re.escape(NO_PERSON)}(?!\.?[\w-])", name, record)


@register.filter
def at(mapping: dict[str, Any], key: str) -> Any:
    return mapping.get(key)


@register.filter
def pretty(value: Any) -> str:
    """A JSON value, indented. Text is left as it is."""
    return value if isinstance(value, str) else text.dump_json(value, indent=2)


@register.filter
def compact(value: Any) -> str:
    """A JSON value on one line, cut if it is long."""
    return "nothing" if value is None else text.shorten(text.dump_json(value), 400)


register.filter(place_in_words)


@register.filter
def when(moment: datetime | str | None) -> str:
    """In UTC, until the browser puts it in the reader's zone."""
    if not moment:
        return wording.DASH
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), f"{moment:%d %b %Y, %H:%M} UTC")


@register.filter
def position(fraction: float) -> str:
    """A fraction as an SVG coordinate."""
    return f"{fraction * 100:.2f}%"


@register.inclusion_tag("parts/bar.html")
def bar(estimate: Any, mark: float | None = None) -> dict[str, Any]:
    """A rate's interval on a scale from 0 to 1, with an optional mark such as a gate's bar."""
    return {"estimate": estimate, "mark": mark}


@register.inclusion_tag("parts/difference_bar.html")
def difference_bar(change: Any) -> dict[str, Any]:
    """A difference's interval around a mark at 0, on a scale of 50 points either way, or 100 if need be."""
    reach = 0.5 if max(map(abs, change.values())) <= 0.5 else 1
    return {"change": change, "at": {key: 0.5 + amount / reach / 2 for key, amount in change.items()}}


@register.inclusion_tag("parts/rate.html")
def rate(estimate: Any) -> dict[str, Any]:
    """A rate for a table cell: the value, its bar and its interval."""
    return {"estimate": estimate}


@register.simple_tag(takes_context=True)
def current(context: Any, *sections: str) -> str:
    """Marks the navigation link whose section the address is in, or that the view gives as `nav_section`."""
    here = context.get("nav_section") or context["request"].path_info.strip("/").split("/")[0]
    if here in ("campaigns", "trials") and getattr(context.get("campaign"), "is_production", False):
        here = "production"  # A judged day is a campaign, and so are its pages' addresses.
    return mark_safe(' aria-current="page"') if here in sections else ""
