"""A plan's routes, and the models that dsh has for them."""

from ...base.errors import Refused
from ...harness.api import catalog
from ...harness.api.catalog import ModelSelection
from ...harness.api.client import DshClient
from ...plans.model import Route


def from_wire(wire: dict[str, str]) -> Route:
    return _as_route(catalog.parse_selection(wire))


def to_wire(route: Route) -> dict[str, str]:
    return catalog.serialize_selection(_as_choice(route))


async def completed(client: DshClient, wanted: Route, usual: Route) -> Route:
    if not wanted:
        return usual
    return _as_route((await client.get_model_catalog()).resolve_selection(_as_choice(wanted), _as_choice(usual)))


async def problems_of(client: DshClient, routes: list[Route]) -> list[str]:
    known = await client.get_model_catalog()
    problems: list[str] = []
    for route in routes:
        try:
            known.resolve_selection(_as_choice(route))
        except Refused as error:
            problems.append(str(error))
    return problems


def _as_choice(route: Route) -> ModelSelection:
    return route.provider, route.model, route.effort


def _as_route(choice: ModelSelection) -> Route:
    provider, model, effort = choice
    return Route(provider=provider, model=model, effort=effort)
