"""From successive scenes to notices: what is worth telling, and what would only be a repeat. Pure.

Its memory outlives dshd, so its times are the wall clock's.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ..lifesupport import WORKING, State
from .notice import Notice

LOSSES_IN_A_LOOP = 3
MOST_SPELLS = 2000

_DETAILS = "`dshd ctl status` tells more."


@dataclass(frozen=True)
class Patience:
    after: float
    quiet: float
    stable_after: float


@dataclass(frozen=True)
class Main:
    state: State
    crash: tuple[float, str] | None = None
    """When and why its last run ended, unless that was planned."""
    fault: str = ""
    resting: str = ""
    """Why recovery does nothing about the fault."""
    is_rolling_back: bool = False
    repair: Notice | None = None
    """The last change to the home, if it was recovery's."""


@dataclass(frozen=True)
class Concern:
    key: str
    """The same for as long as it stands, and when it comes back."""
    notice: Notice
    is_past: bool = False
    """It has happened, so there is no waiting for it to pass."""


@dataclass(frozen=True)
class Scene:
    main: Main
    concerns: Sequence[Concern] = ()
    unsure: Set[str] = frozenset()
    """Beginnings of the keys that cannot be judged at present. Unknown is not over."""


class Outage(BaseModel):
    """From a loss of main until it has worked for the quiet time. A crash loop is one."""

    cause: str
    losses: int = 1
    is_lost: bool = True
    since: float
    """When it was last lost, or came back."""
    told: Literal["down", "recovered"] | None = None
    told_resting: bool = False
    repair: Notice | None = None


class Spell(BaseModel):
    """Of one concern."""

    state: Literal["new", "again", "told", "over"]
    since: float


class Memory(BaseModel):
    outage: Outage | None = None
    spells: dict[str, Spell] = {}


class Watch:
    def __init__(self, memory: Memory | None, patience: Patience) -> None:
        """Without a memory, what is already past in the first scene is no news."""
        self.memory = memory or Memory()
        self._has_history = memory is not None
        self._patience = patience
        self._last: Main | None = None
        self._unwell_since: float | None = None

    def see(self, scene: Scene, now: float) -> list[Notice]:
        notices = [*self._of_concerns(scene, now), *self._of_main(scene.main, now)]
        self._last, self._has_history = scene.main, True
        return notices

    def _of_concerns(self, scene: Scene, now: float) -> Iterator[Notice]:
        spells, patience = self.memory.spells, self._patience
        standing, unsure = {each.key: each for each in scene.concerns}, tuple(scene.unsure)
        for key, spell in list(spells.items()):
            spell.since = min(spell.since, now)  # the clock may be set back
            if spell.state == "over":
                if now - spell.since >= patience.quiet or len(spells) > MOST_SPELLS:
                    del spells[key]
            elif key not in standing and not key.startswith(unsure):
                if spell.state == "new":
                    del spells[key]
                else:
                    spell.state, spell.since = "over", now
        for key, concern in standing.items():
            spell = spells.setdefault(key, Spell(state="new", since=now))
            if spell.state == "over":
                spell.state, spell.since = "told" if concern.is_past else "again", now
            # One that is back so soon is not repeated, unless it stays: then nobody is dealing with it.
            wait = 0 if concern.is_past else patience.after if spell.state == "new" else patience.quiet
            if spell.state != "told" and now - spell.since >= wait:
                spell.state = "told"
                if self._has_history or not concern.is_past:
                    yield concern.notice

    def _of_main(self, main: Main, now: float) -> Iterator[Notice]:
        if main.state == "stopped":
            return self._note_stop(now)
        self._note_loss(main, now)
        if (outage := self.memory.outage) is None:
            return None
        outage.since = min(outage.since, now)
        if self._last and main.repair and main.repair != self._last.repair:
            outage.repair = main.repair
        if main.is_rolling_back and outage.told is None:
            outage.told = "recovered"  # the notice of the rollback says so
        if outage.is_lost and main.state in WORKING:
            outage.is_lost, outage.since = False, now
        if notice := self._down(outage, main, now) or self._recovered(outage, now):
            yield notice
        if not outage.is_lost and outage.told != "down" and now - outage.since >= self._patience.quiet:
            self.memory.outage = None
        return None

    def _note_stop(self, now: float) -> None:
        """A person has taken over. All that is still owed is the end of a `down`."""
        outage, self._unwell_since = self.memory.outage, None
        if outage and outage.told == "down":
            outage.is_lost, outage.since, outage.losses, outage.told_resting = True, now, 1, True
        else:
            self.memory.outage = None

    def _note_loss(self, main: Main, now: float) -> None:
        """`starting` is no loss by itself: every planned restart goes through it."""
        outage = self.memory.outage
        crash = main.crash[1] if main.crash and main.crash != (self._last and self._last.crash) else ""
        if main.state not in ("down", "recovering"):
            self._unwell_since = None
        elif self._unwell_since is None or self._unwell_since > now:
            self._unwell_since = now
        since = now if self._unwell_since is None else self._unwell_since
        if outage and outage.is_lost:
            outage.cause = crash or (self._unwell_since is not None and main.fault) or outage.cause
            outage.since = outage.since if self._last else now  # nothing is known of the time without dshd
        elif crash or (self._unwell_since is not None and now - since >= self._patience.after):
            cause = crash or main.fault or "it does not answer"
            if outage:
                outage.cause, outage.losses, outage.is_lost, outage.since = cause, outage.losses + 1, True, since
                outage.repair = None  # it has not held
            else:
                self.memory.outage = Outage(cause=cause, since=since)

    def _down(self, outage: Outage, main: Main, now: float) -> Notice | None:
        has_lasted, is_loop = now - outage.since >= self._patience.after, outage.losses >= LOSSES_IN_A_LOOP
        is_first = outage.told != "down" and (has_lasted or is_loop)
        has_given_up = has_lasted and main.resting and not outage.told_resting
        if not outage.is_lost or not (is_first or has_given_up):
            return None
        outage.told, outage.told_resting = "down", outage.told_resting or bool(main.resting)
        title = "dsh is still down" if not is_first else "dsh keeps going down" if is_loop else "dsh is down"
        usual = {
            "recovering": "dshd is looking for the smallest repair",
            "down": "dshd keeps retrying" if main.fault else "dshd restarts it if it stays silent",
        }.get(main.state, "dshd is restarting it")
        return Notice("down", title, outage.cause, f"{main.resting or usual}. {_DETAILS}")

    def _recovered(self, outage: Outage, now: float) -> Notice | None:
        if outage.is_lost or (outage.told == "recovered" and not outage.repair):
            return None
        # The more often it was lost, the longer it must hold to be believed.
        proof = self._patience.quiet if outage.losses >= LOSSES_IN_A_LOOP else self._patience.stable_after
        if outage.losses > 1 and not outage.repair and now - outage.since < proof:
            return None
        title = "dsh works again" if outage.told == "down" else "dsh went down, and is back"
        repair, outage.told, outage.repair = outage.repair, "recovered", None
        if repair:
            return Notice("recovered", title, outage.cause, repair.action, repair.undo)
        return Notice("recovered", title, outage.cause, "dshd kept it going, and had no file to repair.")
