"""A task's output schema: the part of JSON Schema that dsh itself enforces for structured output. Pure.

It has no `$ref` and no `pattern`, so checking a value fetches nothing and takes time in line with its size.
"""

from typing import Any

from ..harness.yamltext import as_list, as_mapping

MOST_DEPTH = 32

_KEYWORDS = {"type", "oneOf", "properties", "required", "additionalProperties", "items", "enum", "const"}
_ANNOTATIONS = {"description", "title", "default", "examples"}


def problem_of(schema: dict[str, Any]) -> str | None:
    from jsonschema import Draft202012Validator, SchemaError  # few plans have a schema, and it is slow to load

    if schema.get("type") != "object":
        return 'its type must be "object"'
    if flaw := _beyond_the_subset(schema, 0):
        return flaw
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return error.message
    return None


def misfits(schema: dict[str, Any], value: Any) -> list[str]:
    from jsonschema import Draft202012Validator

    validator: Any = Draft202012Validator(schema)
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)][:20]


def _beyond_the_subset(schema: dict[str, Any], depth: int) -> str | None:
    if depth > MOST_DEPTH:
        return f"it is nested more than {MOST_DEPTH} deep"
    if unknown := sorted(schema.keys() - _KEYWORDS - _ANNOTATIONS):
        return f"{', '.join(unknown)} cannot be used, only {', '.join(sorted(_KEYWORDS))}"
    inner = [
        *as_mapping(schema.get("properties")).values(),
        *as_list(schema.get("oneOf")),
        *(schema.get(each) for each in ("items", "additionalProperties")),
    ]
    return next(filter(None, (_beyond_the_subset(as_mapping(each), depth + 1) for each in inner if each)), None)
