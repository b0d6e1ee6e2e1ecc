"""Results go to standard output and messages to standard error; neither can carry a terminal escape."""

import json
import re
import sys
from typing import Any

import click
from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def tell(message: str) -> None:
    click.echo(harmless(message), err=True)


def console(*, stderr: bool = False) -> Console:
    """Prints text as it is given: square brackets and colons are not markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(value: Any) -> None:
    """As UTF-8, whatever the terminal's encoding."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    sys.stdout.buffer.write(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n")
    sys.stdout.flush()
