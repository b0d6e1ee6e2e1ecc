"""JSON templates and paths: Liquid and JMESPath, so that the server runs no user's code."""

import re
from functools import cache, lru_cache
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator

WHOLE_REPLY = "@"

_ONE_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")


@cache
def _liquid() -> Any:
    import liquid  # Most agents need no template.

    class Bounded(liquid.Environment):
        loop_iteration_limit = 100_000
        output_stream_limit = local_namespace_limit = 32 * 2**20

    return Bounded(undefined=liquid.StrictDefaultUndefined, extra=True)


@lru_cache(maxsize=1000)
def _compiled(source: str) -> Any:
    return _liquid().from_string(source)


def render(template: Any, variables: dict[str, Any] | None) -> Any:
    """Fill in the strings of a JSON value, so the result is valid JSON whatever the variables hold.

    A string that is one variable alone becomes that variable's value, a list too. Without variables,
    only the syntax is checked. Raises ValueError.
    """
    if isinstance(template, dict):
        return {key: render(item, variables) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, variables) for item in template]
    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        return template
    try:
        compiled = _compiled(template)
        if variables is None:
            return template
        text = compiled.render(**variables)
    except Exception as error:  # Filters raise more than Liquid's own errors.
        raise ValueError(f"{getattr(error, 'message', error)} in “{template}”") from None
    alone = _ONE_VARIABLE.fullmatch(template)
    value = alone and find(".".join(f'"{name}"' for name in alone[1].split(".")), variables)
    return text if value is None else value


def find(path: str, document: Any) -> Any:
    """What the path leads to, or None."""
    try:
        return jmespath.search(path, document)
    except (JMESPathError, TypeError):
        return None


def _valid_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError):
        raise ValueError("is not a JMESPath; one looks like choices[0].message.content") from None
    return path


Path = Annotated[str, AfterValidator(_valid_path)]
JsonTemplate = Annotated[dict[str, Any] | list[Any], AfterValidator(lambda template: render(template, None))]
