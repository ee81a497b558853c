"""One adapter for each way in which some dsh serves a capability. They are listed newest first.

An adapter raises `EndpointNotFoundError` on a dsh that it does not fit, and `DshClient` then tries the next.
To support a renamed or reshaped endpoint, add an adapter here.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .catalog import ModelCatalog
from .gateway import Gateway
from .types import DefaultProvider, Event, JsonObject, SessionState

P = ParamSpec("P")
T = TypeVar("T")

LIST_TIMEOUT_SECONDS = 60.0  # dsh reads every session to list them, at about 1,000 a second


@dataclass(frozen=True, eq=False)
class Capability(Generic[P, T]):
    """Something that dshd needs from dsh, with the adapters that can provide it."""

    description: str
    adapters: tuple[Callable[Concatenate[Gateway, P], Awaitable[T]], ...]


def _define_capability(
    description: str, *adapters: Callable[Concatenate[Gateway, P], Awaitable[T]]
) -> Capability[P, T]:
    return Capability(description, adapters)


# From 0.1.2 on, a method is `namespace/name` and its arguments are wrapped. Earlier ones are `namespace.name`.


async def _call_method(
    gateway: Gateway, method: str, arguments: JsonObject, timeout_seconds: float | None = None
) -> Any:
    return await gateway.call_method(method, {"args": arguments} if "/" in method else arguments, timeout_seconds)


def _adapt_method(method: str) -> Callable[[Gateway, JsonObject], Awaitable[Any]]:
    """Return an adapter that passes its arguments to `method` unchanged."""
    return lambda gateway, arguments: _call_method(gateway, method, arguments)


def _define_session_command(verb: str) -> Capability[[JsonObject], Any]:
    def call_with_request(gateway: Gateway, request: JsonObject) -> Awaitable[Any]:
        return _call_method(gateway, f"session/{verb}", {"request": request})

    return _define_capability(f"session/{verb}", call_with_request, _adapt_method(f"session.{verb}"))


CREATE_SESSION = _define_session_command("create")
RENAME_SESSION = _define_session_command("rename")
SEND_PROMPT = _define_session_command("prompt")
EXECUTE_COMMAND = _define_capability("commands/execute", _adapt_method("commands/execute"))
GET_GOAL = _define_capability("goals/get", _adapt_method("goals/get"))
RESUME_GOAL = _define_capability("goals/resume", _adapt_method("goals/resume"))
LIST_PRESETS = _define_capability(
    "the list of presets", _adapt_method("agentPresets/list"), _adapt_method("agentPreset.list")
)
LIST_PLUGINS = _define_capability("the list of plugins", _adapt_method("pluginInventory/list"))


async def _send_ping(method: str, gateway: Gateway, timeout_seconds: float) -> None:
    await _call_method(gateway, method, {}, timeout_seconds)


PING = _define_capability(
    "the list of providers", partial(_send_ping, "llm/listProviders"), partial(_send_ping, "host.describe")
)


# Sessions


async def _list_sessions(gateway: Gateway, timeout_seconds: float | None) -> list[JsonObject]:
    return (await _call_method(gateway, "session/list", {"_request": {}}, timeout_seconds))["items"]


async def _list_sessions_dotted(gateway: Gateway, timeout_seconds: float | None) -> list[JsonObject]:
    return (await _call_method(gateway, "session.list", {}, timeout_seconds))["items"]


LIST_SESSIONS = _define_capability("the list of chats", _list_sessions, _list_sessions_dotted)


def _parse_state(projections: JsonObject) -> SessionState:
    """A session in an older log format has no cursor until its next prompt migrates it."""
    return SessionState(projections.get("asOfSeq", -1), projections["values"])


async def _get_projections(gateway: Gateway, session_id: str) -> SessionState | None:
    projections = await _call_method(gateway, "session/projections", {"request": {"sessionId": session_id}})
    return _parse_state(projections) if projections else None


async def _find_listed_state(
    list_sessions: Callable[[Gateway, float], Awaitable[list[JsonObject]]], gateway: Gateway, session_id: str
) -> SessionState | None:
    """Before 0.1.7, only the list has projections. For a session that is not loaded they can be stale or absent."""
    for session in await list_sessions(gateway, LIST_TIMEOUT_SECONDS):
        if session["sessionId"] == session_id:
            return _parse_state(session.get("projections", {"values": {}}))
    return None


GET_SESSION_STATE = _define_capability(
    "the state of a chat",
    _get_projections,
    partial(_find_listed_state, _list_sessions),
    partial(_find_listed_state, _list_sessions_dotted),
)


def _extract_events(records: list[JsonObject]) -> list[Event]:
    return [record["event"] for record in records if "event" in record]


async def _read_page(method: str, gateway: Gateway, session_id: str, cursor: int, message_count: int) -> list[Event]:
    address = {"kind": "session", "sessionId": session_id}
    request = {"address": address, "throughSeq": cursor, "maxMessages": message_count}
    return _extract_events((await _call_method(gateway, method, {"request": request}))["records"])


async def _read_history_dotted(gateway: Gateway, session_id: str, cursor: int, message_count: int) -> list[Event]:
    history = await _call_method(gateway, "session.history", {"sessionId": session_id, "maxMessages": message_count})
    return _extract_events(history["events"])


READ_EVENTS = _define_capability(
    "the history of a chat",
    partial(_read_page, "session/events"),
    partial(_read_page, "session/page"),
    _read_history_dotted,
)


# Models


async def _get_catalog(method: str, gateway: Gateway) -> ModelCatalog:
    return ModelCatalog.parse(await _call_method(gateway, method, {}))


GET_MODEL_CATALOG = _define_capability(
    "the model catalog", partial(_get_catalog, "models/catalog"), partial(_get_catalog, "session/modelCatalog")
)


async def _get_default_provider(method: str, gateway: Gateway) -> DefaultProvider:
    catalog = await _call_method(gateway, method, {})
    name = catalog["default"]["provider"]
    has_adapter = any(provider["id"] == name for provider in await _call_method(gateway, "llm/listProviders", {}))
    return DefaultProvider(name, has_adapter, has_api_key=name in catalog["routableProviders"])


async def _get_default_provider_dotted(gateway: Gateway) -> DefaultProvider:
    name = (await _call_method(gateway, "host.describe", {}))["provider"]
    providers = (await _call_method(gateway, "llm.providers", {}))["providers"]
    is_active = any(provider["provider"] == name and provider["active"] for provider in providers)
    return DefaultProvider(name, has_adapter=is_active, has_api_key=is_active)


GET_DEFAULT_PROVIDER = _define_capability(
    "the model catalog",
    partial(_get_default_provider, "models/catalog"),
    partial(_get_default_provider, "session/modelCatalog"),
    _get_default_provider_dotted,
)
