"""The models that a dsh can use, and the selection of one for a single session."""

from dataclasses import dataclass
from typing import Any, Self

from ...base.errors import Refused

ModelSelection = tuple[str | None, str | None, str | None]
"""Provider, model and thinking effort."""

_WIRE_KEYS = ("provider", "model", "reasoningEffort")


@dataclass(frozen=True)
class ModelCatalog:
    efforts: dict[tuple[str, str], list[str]]
    """The thinking efforts, by provider and model."""
    default: ModelSelection

    @classmethod
    def parse(cls, response: dict[str, Any]) -> Self:
        efforts = {
            (group["id"], model["id"]): [effort["id"] for effort in model.get("reasoning", {}).get("efforts", ())]
            for group in response["groups"]
            for model in group["models"]
        }
        return cls(efforts, parse_selection(response["default"]))

    def resolve_selection(self, requested: ModelSelection, default: ModelSelection | None = None) -> ModelSelection:
        """Fill in from `default` what `requested` omits. Names match in any letter case."""
        default = default or self.default
        provider, model, effort = (name and name.casefold() for name in requested)
        matches = [default[:2]]
        if provider or model:
            model = model or (default[1] or "").casefold()
            matches = [
                (known_provider, known_model)
                for known_provider, known_model in self.efforts
                if provider in (None, known_provider.casefold())
                and model in (known_model.casefold(), f"{known_provider}/{known_model}".casefold())
            ]
            if not matches:
                known_models = ", ".join("/".join(key) for key in self.efforts) or "none"
                raise Refused(f"cannot use the model {'/'.join(filter(None, requested[:2]))}: dsh has {known_models}")
        provider, model = min(matches, key=lambda match: match[0] != default[0])
        if not effort:
            return provider, model, default[2] if (provider, model) == default[:2] else None
        known_efforts = self.efforts.get((provider or "", model or ""), [])
        for known_effort in known_efforts:
            if known_effort.casefold() == effort:
                return provider, model, known_effort
        raise Refused(
            f"cannot use the thinking effort {requested[2]}: {model} has {', '.join(known_efforts) or 'none'}"
        )


def parse_selection(fields: dict[str, Any]) -> ModelSelection:
    provider, model, effort = map(fields.get, _WIRE_KEYS)
    return provider, model, effort


def serialize_selection(selection: ModelSelection) -> dict[str, str]:
    return {key: value for key, value in zip(_WIRE_KEYS, selection, strict=True) if value}
