"""The one interface to a running dsh. It detects what that dsh offers, and never reads a version number."""

from typing import Any, ParamSpec, TypeVar

from . import adapters
from .adapters import Capability
from .catalog import ModelCatalog
from .errors import CallFailedError, EndpointNotFoundError, UnavailableError
from .gateway import Gateway
from .types import Content, DefaultProvider, Event, JsonObject, SessionState

P = ParamSpec("P")
T = TypeVar("T")

RECENT_MESSAGE_COUNT = 20


class DshClient:
    """Every method raises the errors in `errors.py`; `EndpointNotFoundError` means that no adapter fits this dsh."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._last_adapters: dict[object, object] = {}
        """By capability, the adapter that dsh last served."""

    async def ping(self, timeout_seconds: float) -> None:
        """Make the cheapest call there is."""
        await self._use_capability(adapters.PING, timeout_seconds)

    # Sessions

    async def list_sessions(self, timeout_seconds: float | None = None) -> list[JsonObject]:
        return await self._use_capability(adapters.LIST_SESSIONS, timeout_seconds)

    async def create_session(self, workspace: str, session_id: str | None = None, preset: str | None = None) -> str:
        """Create a session in the directory `workspace`, and return its id."""
        fields = {"cwd": workspace, "sessionId": session_id, "agentPreset": preset}
        created = await self._use_capability(
            adapters.CREATE_SESSION, {key: value for key, value in fields.items() if value}
        )
        return created["sessionId"]

    async def create_session_preferring(self, workspace: str, session_id: str, preset: str) -> None:
        """Create a session with `preset`, or with the default preset if the home lacks it."""
        try:
            await self.create_session(workspace, session_id, preset)
        except CallFailedError as error:
            if error.dsh_code != "agent-preset/not-found":
                raise
            await self.create_session(workspace, session_id)

    async def rename_session(self, session_id: str, title: str) -> None:
        await self._use_capability(adapters.RENAME_SESSION, {"sessionId": session_id, "title": title})

    async def send_prompt(self, session_id: str, content: Content, request_id: str, *, steer: bool = False) -> None:
        """Queue a prompt, or with `steer` add it to the running turn. dsh ignores a `request_id` that it has seen."""
        mode = "steer" if steer else "queue"
        request = {"sessionId": session_id, "mode": mode, "content": content, "requestId": request_id}
        await self._use_capability(adapters.SEND_PROMPT, request)

    async def set_access(self, session_id: str, access: str) -> None:
        command: JsonObject = {"agentId": session_id, "line": f"/permission {access}", "submittedAttachments": []}
        await self._use_capability(adapters.EXECUTE_COMMAND, command)

    async def rearm_goal(self, session_id: str) -> bool:
        """Resume the session's goal if a restart has disarmed it, and return whether there was one."""
        match await self._use_capability(adapters.GET_GOAL, {"agentId": session_id}):
            case {"phase": "active", "activation": "disarmed", "id": goal_id, "revision": revision}:
                reference = {"id": goal_id, "revision": revision}
                await self._use_capability(adapters.RESUME_GOAL, {"agentId": session_id, "ref": reference})
                return True
            case _:
                return False

    async def get_session_state(self, session_id: str) -> SessionState | None:
        """Return None if there is no such session."""
        return await self._use_capability(adapters.GET_SESSION_STATE, session_id)

    async def read_events(
        self, session_id: str, state: SessionState, message_count: int = RECENT_MESSAGE_COUNT
    ) -> list[Event]:
        """Return the events of the last `message_count` messages as of `state`, oldest first."""
        return await self._use_capability(adapters.READ_EVENTS, session_id, state.cursor, message_count)

    # Configuration

    async def get_model_catalog(self) -> ModelCatalog:
        return await self._use_capability(adapters.GET_MODEL_CATALOG)

    async def get_default_provider(self) -> DefaultProvider:
        return await self._use_capability(adapters.GET_DEFAULT_PROVIDER)

    async def list_presets(self) -> list[JsonObject]:
        return (await self._use_capability(adapters.LIST_PRESETS, {}))["presets"]

    async def list_plugins(self) -> list[JsonObject]:
        try:
            return await self.query_bridge("rows")
        except UnavailableError:  # second choice, because it also loads every icon, which blocks dsh for 0.2 s
            return (await self._use_capability(adapters.LIST_PLUGINS, {}))["entries"]

    async def query_bridge(self, topic: str) -> Any:
        """Return what dshd's bridge reports about `topic`. The topics are listed in `js/queries.mjs`."""
        try:
            return await self._gateway.request_json("GET", f"/double/bridge/{topic}")
        except EndpointNotFoundError as error:
            raise UnavailableError("dshd's bridge is not loaded") from error
        except CallFailedError as error:
            raise UnavailableError(f"dshd's bridge cannot read it from this dsh: {error}") from error

    async def _use_capability(self, capability: Capability[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the first adapter of `capability` that dsh serves, starting with the one that it served last."""
        last_adapter = self._last_adapters.get(capability)
        for adapter in sorted(capability.adapters, key=lambda adapter: adapter is not last_adapter):
            try:
                result = await adapter(self._gateway, *args, **kwargs)
            except EndpointNotFoundError:
                continue
            except (KeyError, TypeError, AttributeError) as error:
                raise UnavailableError(f"this dsh returns {capability.description} in an unknown format") from error
            self._last_adapters[capability] = adapter
            return result
        raise EndpointNotFoundError(f"no known endpoint serves {capability.description}")
