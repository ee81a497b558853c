"""A tool's arguments as the model sees them: names, types and help. Users pay for it on every request."""

from typing import Any

from pydantic import BaseModel


def schema_of(arguments: type[BaseModel], *, closed: bool) -> dict[str, Any]:
    full = arguments.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        shape = node.get("anyOf", [node])[0]
        shape = full["$defs"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape
        kept = {key: shape[key] for key in ("type", "enum", "required") if key in shape}
        if "items" in shape:
            kept["items"] = plain(shape["items"])
        if "properties" in shape:
            kept["properties"] = {name: plain(field) for name, field in shape["properties"].items()}
            kept |= {"additionalProperties": False} if closed else {}
        return kept | ({"description": node["description"]} if "description" in node and node is not full else {})

    return plain(full)
