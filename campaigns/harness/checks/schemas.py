"""JSON Schema validators that fetch nothing and run their patterns on RE2."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator
from jsonschema import Draft202012Validator as Latest
from jsonschema.exceptions import SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from campaigns.harness.checks.patterns import compile_pattern
from evalhub.text import shorten

_DRAFTS = (Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator, Latest)


@lru_cache(maxsize=256)
def build_validator(source: str) -> Validator:
    """Raises ValueError for a faulty schema."""
    schema = json.loads(source)
    draft = validator_for({"$schema": str(schema.get("$schema", ""))}, default=Latest)
    if draft not in _DRAFTS:
        raise ValueError("drafts before 4 are not supported")
    on_re2 = {"pattern": _pattern, "patternProperties": _by_pattern, "additionalProperties": _additional}
    try:
        _prepare(schema, draft)
        validator: Validator = extend(draft, on_re2)(schema, registry=Registry())
        validator.is_valid(None)  # Shows up a loop of references.
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: at {error.json_path}, {shorten(error.message)}") from None
    except Unresolvable as error:
        raise ValueError(f"“{shorten(error.ref)}” is not a part of this schema; nothing is fetched") from None
    except (TypeError, AttributeError):  # How `referencing` reports a path through a value that has no parts.
        raise ValueError("has a reference or a part that cannot be followed") from None
    except RecursionError:
        raise ValueError("is nested too deeply, or refers to itself without end") from None
    return validator


def _prepare(schema: dict[str, Any], draft: Any) -> None:
    """Visit every part that validation can reach, so that its faults are found now."""
    draft.check_schema(schema, format_checker=None)
    dialect = specification_with(draft.META_SCHEMA["$schema"])
    waiting = [(schema, Registry().resolver_with_root(dialect.create_resource(schema)))]
    seen: set[int] = set()
    keywords: set[str] = set()
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        keywords.update(part)
        part.pop("$schema", None)  # It would switch back to a stock validator, and to Python's patterns.
        for pattern in [part.get("pattern", ""), *part.get("patternProperties", {})]:
            compile_pattern(pattern)
        for key in part.keys() & {"$ref", "$dynamicRef"}:
            target = resolver.lookup(str(part[key]))
            if id(target.contents) not in seen:
                draft.check_schema(target.contents, format_checker=None)
                waiting.append((target.contents, target.resolver))
        for child in [*dialect.subresources_of(part), *part.get("dependencies", {}).values()]:
            if isinstance(child, dict):
                waiting.append((child, resolver.in_subresource(dialect.create_resource(child))))
    if {"patternProperties", "unevaluatedProperties"} <= keywords:
        raise ValueError(
            "patternProperties works with additionalProperties, but not with unevaluatedProperties"
        )


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not compile_pattern(pattern).search(value):
        yield ValidationError(f"{shorten(value, 60)!r} does not match {pattern!r}")


def _by_pattern(validator: Any, parts: dict[str, Any], value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        for pattern, part in parts.items():
            for key in filter(compile_pattern(pattern).search, value):
                yield from validator.descend(value[key], part, path=key)


def _additional(validator: Any, part: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(value, dict):
        return
    patterns = [compile_pattern(pattern) for pattern in schema.get("patternProperties", {})]
    for key in value:
        if key in schema.get("properties", {}) or any(pattern.search(key) for pattern in patterns):
            continue
        if part is False:
            yield ValidationError(f"the property {key!r} is not allowed")
        else:
            yield from validator.descend(value[key], part, path=key)
