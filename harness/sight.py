"""What one chat is doing, from the bridge's looks at it. Pure."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import turns
from .api.types import Event
from .output import one_line

Cause = Literal["person", "crash", "passing error", "lasting error", "early end"]
FOR_A_PERSON: tuple[Cause, ...] = ("person", "lasting error")
"""After these, only a person gets the chat going again."""

NOTED_TYPES = (
    *("turn/start", "turn/end", "user/message", "tool/call", "tool/result", "approval/asked", "approval/decided"),
    *("job/registered", "job/settled", "session/end-seed"),
)
NOTED_FIELDS = ("turn", "reason", "source", "name", "jobId")

_PASSING = ("EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT")  # those that dsh itself retries


@dataclass(frozen=True)
class Stop:
    cause: Cause
    detail: str
    at: float
    is_complete: bool = False
    """The model had said all that it meant to."""

    @property
    def needs_a_person(self) -> bool:
        return self.cause in FOR_A_PERSON


@dataclass(frozen=True)
class Sight:
    exists: bool = False
    next_event: int = 0
    running: bool = False
    helped_since: float | None = None
    """When the newest of its background jobs and subagents that are at work began."""
    is_archived: bool = False
    waits_for_person: bool = False
    turn: int = 0
    turn_began: float = 0.0
    stop: Stop | None = None
    """How its last turn ended, unless another has begun. A person's Stop stands until someone writes in the chat."""
    jobs: frozenset[str] = frozenset()
    job_ended: float = 0.0
    shown: frozenset[str] = frozenset()
    """The ids of the prompts that are in its log, on disk."""
    queued: frozenset[str] = frozenset()
    reply: str = ""
    access: str | None = None
    route: dict[str, str] = field(default_factory=dict[str, str])
    stirrings: int = 0
    """It differs whenever the chat, or its model, has done anything."""

    @property
    def is_busy(self) -> bool:
        return self.running or self.helped_since is not None

    def has_helpers(self, since: float) -> bool:
        """A server that was left running earlier says nothing of the work at hand."""
        return self.helped_since is not None and self.helped_since >= since

    @property
    def _persons_stop(self) -> Stop | None:
        return self.stop if self.stop and self.stop.cause == "person" else None

    def after(self, look: dict[str, Any] | None) -> "Sight":
        if look is None:
            return Sight()
        sight = self
        for event in look["events"]:
            sight = sight._noting(event)
        return replace(
            sight,
            exists=True,
            next_event=look["next"],
            running=look["running"],
            helped_since=max((each / 1000 for each in look["helpers"]), default=None),
            is_archived=bool(look.get("archived")),
            waits_for_person=look["running"] and turns.waits_for_person(look["events"], self.waits_for_person),
            queued=frozenset(each for each in look["queued"] if each),
            reply=turns.text_of(look["reply"]) if look.get("reply") else sight.reply,
            access=look.get("access"),
            route=look.get("route") or {},
            stirrings=look["stirrings"],
        )

    def _noting(self, event: Event) -> "Sight":
        at = event["time"] / 1000
        match event["type"], event["data"]:
            case "turn/start", {"turn": turn}:
                return replace(self, turn=turn, turn_began=at, stop=self._persons_stop, reply="")
            case "turn/end", {"reason": reason}:
                stop = _stop(reason, at)
                return replace(self, stop=stop if stop.cause == "person" else self._persons_stop or stop)
            case "user/message", {"source": {"rpcId": str(request)}}:
                return replace(self, shown=self.shown | {request}, stop=None)
            case "job/registered", {"jobId": job}:
                return replace(self, jobs=self.jobs | {job})
            case "job/settled", {"jobId": job}:
                return replace(self, jobs=self.jobs - {job}, job_ended=at)
            case "session/end-seed", _ if self.jobs:  # the chat was loaded anew, so they died with the last dsh
                was_waiting = self.stop and self.stop.cause == "early end"
                lost = Stop("crash", "dsh went down, and the background job with it", at)
                return replace(self, jobs=frozenset(), stop=lost if was_waiting else self.stop)
            case _:
                return self


def _stop(reason: dict[str, Any], at: float) -> Stop:
    match reason:
        case {"kind": "aborted", "reason": {"kind": "user"}}:
            return Stop("person", "a person stopped it", at)
        case {"kind": "interrupted"} | {"kind": "aborted", "reason": {"kind": "disposed"}}:
            return Stop("crash", "dsh went down in the middle of the turn", at)
        case {"error": {"message": message, "code": code}}:
            cause = "passing error" if code in _PASSING else "lasting error"
            return Stop(cause, f"the turn failed: {one_line(message)} ({code})", at)
        case {"kind": "completed"}:
            return Stop("early end", "the turn ended with work still owed", at, is_complete=True)
        case _:
            return Stop("early end", f"the turn ended as {reason['kind']}", at)
