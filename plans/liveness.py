"""Whether each seat is alive, and what dshd then does. Computed from what its chat is doing, and never stored. Pure."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..harness.sight import Sight, Stop
from . import duties
from .commands import GiveUp, Nudge, Observe, Remind, Warn
from .decide import Command
from .model import Message, Plan, Report, Seat, Task
from .party import Cut

State = Literal["idle", "working", "waiting", "stopped", "stalled", "unknown"]

STATES: tuple[State, ...] = get_args(State)
GRACE_SECONDS = 2.0
CHECKPOINT_DUE = 0.4  # of a lease: by default three minutes, and one of grace
ERROR_BACKOFF = 8  # a passing error waits this many times longer with each try, to outlast an outage of a minute

_CHECKPOINT = "A checkpoint is due. Call member_checkpoint now, or your lease will end."


@dataclass(frozen=True)
class Patience:
    resume_after: float
    stalled_after: float
    turns: int
    lease: float


@dataclass(frozen=True)
class Watch:
    """What dshd knows of a seat's chat, since it last got in touch with dsh."""

    sight: Sight
    quiet_for: float = 0.0
    warnings: int = 0
    """Those given in this spell of quiet."""
    pending_since: float | None = None
    """When dshd could first have sent the message that is on its way."""
    sent_at: float | None = None
    lease_age: float = 0.0
    """Since the claim or the last checkpoint, less any time in which the seat could not have worked."""
    was_reminded: bool = False

    def after(self, sight: Sight, passed: float, now: float) -> "Watch":
        runs_a_command = sight.running and sight.has_helpers(sight.turn_began)
        is_quiet = sight.stirrings == self.sight.stirrings and not (runs_a_command or sight.waits_for_person)
        is_kept_waiting = sight.waits_for_person or bool(sight.stop and sight.stop.needs_a_person)
        return replace(
            self,
            sight=sight,
            quiet_for=(self.quiet_for + passed) * is_quiet,
            warnings=self.warnings * is_quiet,
            pending_since=now if sight.running else self.pending_since,
            lease_age=self.lease_age + passed * (not is_kept_waiting),
        )

    def having_done(self, command: Command) -> "Watch":
        if isinstance(command, Remind) and command.text == _CHECKPOINT:
            return replace(self, was_reminded=True)
        return replace(self, warnings=self.warnings + isinstance(command, Remind | Warn))


@dataclass(frozen=True)
class Liveness:
    state: State
    reason: str = ""
    stop: Stop | None = None


def judge(plan: Plan, seat: Seat, watch: Watch | None, patience: Patience, now: float) -> Liveness:
    if not (duty := duties.duty_of(plan, seat)):
        return Liveness("idle")
    if seat.session is None:
        return Liveness("waiting", f"the operator owes {duty.what}")
    if watch is None:
        return Liveness("unknown", "dsh cannot be reached")
    sight = watch.sight
    if sight.waits_for_person:
        return Liveness("waiting", "it has asked a person, in its chat")
    stop = _standing_stop(plan, seat, watch)
    if sight.running or (stop and _awaits_its_job(plan, sight, stop, now)):
        if watch.quiet_for >= patience.stalled_after:
            how = "done nothing" if sight.running else "waited for its background job"
            return Liveness("stalled", f"it has {how} for {watch.quiet_for:.0f} s")
        return Liveness("working", "" if sight.running else "it waits for its background job")
    if stop:
        return Liveness("stopped", stop.detail, stop)
    if plan.message_for(seat):
        is_late = now - (watch.pending_since or now) > GRACE_SECONDS
        return (
            Liveness("stopped", "its message has not arrived") if is_late else Liveness("working", "it is being told")
        )
    lost = Stop("crash", "its chat is not running" if sight.exists else "its chat is gone", plan.since)
    return Liveness("stopped", lost.detail, lost)


def to_send(plan: Plan, seat: Seat, watch: Watch, now: float) -> Message | None:
    """It yields to whatever a person has started in the chat, and to their Stop."""
    message, sight = plan.message_for(seat), watch.sight
    if message is None or message.id in sight.shown or _standing_stop(plan, seat, watch):
        return None
    if sight.running:
        return message if message.urgent and watch.sent_at is None else None
    return message if watch.sent_at is None or now - watch.sent_at > GRACE_SECONDS else None


def remedy(plan: Plan, seat: Seat, watch: Watch, patience: Patience, now: float) -> Command | None:
    liveness, sight, task = judge(plan, seat, watch, patience, now), watch.sight, plan.task_of(seat)
    if seat.session and not sight.exists and "planner" in seat.roles and (plan.message_for(seat) or liveness.stop):
        return GiveUp(seat.name, "its chat is gone")
    if liveness.state == "idle":  # news that its chat cannot take is not pressed on it
        stop = _standing_stop(plan, seat, watch) if plan.message_for(seat) and not sight.running else None
        return GiveUp(seat.name, stop.detail) if stop and (plan.outcome or stop.cause != "person") else None
    if task and task.lease and plan.policy.guards_workspace:
        if watch.lease_age >= patience.lease:
            return Cut(task.id, task.lease.token, f"its lease ran out, {patience.lease:g} s after its last checkpoint")
        is_due = watch.lease_age >= CHECKPOINT_DUE * patience.lease
        if is_due and liveness.state == "working" and not (watch.was_reminded or plan.message_for(seat)):
            return Remind(seat.name, _CHECKPOINT)
    if (
        task
        and plan.policy.dispatch == "to a seat each"
        and (verdict := _of_a_worker(plan, seat, task, sight, liveness, now))
    ):
        return verdict
    if sight.running:
        return _escalation(plan, seat, watch, patience)
    if liveness.state == "stalled":
        why = f"{liveness.reason}. If the work is done, end the job and hand the work in"
        return Nudge(seat.name, why, patience.turns, is_its_fault=False)
    stop = liveness.stop
    if stop is None or stop.cause == "person":
        return None
    if stop.cause == "lasting error":
        news = f"In plan {plan.id}, {seat.name} has stopped: {stop.detail}. Tell the user, who has to mend that."
        return None if watch.warnings or "planner" in seat.roles else Warn(news)
    pause = patience.resume_after * (ERROR_BACKOFF ** (seat.fruitless + 1) if stop.cause == "passing error" else 1)
    is_due = now - stop.at >= pause
    return Nudge(seat.name, stop.detail, patience.turns, is_its_fault=stop.cause != "crash") if is_due else None


def _of_a_worker(plan: Plan, seat: Seat, task: Task, sight: Sight, liveness: Liveness, now: float) -> Command | None:
    """Its reply is its result, also if a resume has a message on its way. Its caller is in no position to step in."""
    stop = sight.stop
    if stop and stop.is_complete and not (sight.running or _awaits_its_job(plan, sight, stop, now)):
        return Observe(seat.name, Report(value=sight.reply)) if task.order.output_schema is None else None
    is_lost = (liveness.state == "stalled" and sight.running) or (
        liveness.stop and liveness.stop.cause == "lasting error"
    )
    return GiveUp(seat.name, liveness.reason) if is_lost else None


def _awaits_its_job(plan: Plan, sight: Sight, stop: Stop, now: float) -> bool:
    """When a job ends, dsh starts a turn for it by itself."""
    has_just_ended = stop.at < sight.job_ended > now - GRACE_SECONDS
    return stop.cause == "early end" and (sight.has_helpers(plan.created) or has_just_ended)


def _standing_stop(plan: Plan, seat: Seat, watch: Watch) -> Stop | None:
    """How its last turn ended, unless a resume, or a message that is still to be tried, has answered that."""
    stop = watch.sight.stop
    if watch.sight.is_archived:
        return Stop("person", "a person has archived its chat", plan.since)
    if stop is None or stop.at < plan.since:
        return None
    if stop.cause == "person" or not plan.message_for(seat):
        return stop
    has_failed_on_it = watch.sent_at is not None and stop.at >= watch.sent_at and not stop.is_complete
    return stop if has_failed_on_it else None  # a turn can fail before its prompt is logged


def _escalation(plan: Plan, seat: Seat, watch: Watch, patience: Patience) -> Command | None:
    """Halfway to the deadline the seat is asked, and at the deadline its planner is told."""
    quiet = f"{watch.quiet_for:.0f} s"
    if watch.warnings == 0 and watch.quiet_for >= patience.stalled_after / 2:
        return Remind(seat.name, f"Nothing has happened in your turn for {quiet}. If you are stuck, report that.")
    if watch.warnings == 1 and watch.quiet_for >= patience.stalled_after and (task := plan.task_of(seat)):
        how = f' party_interrupt with taskId "{task.id}" and turnId {watch.sight.turn} takes the task from it.'
        text = f"In plan {plan.id}, {seat.name} has stalled on task {task.id}: nothing has happened for {quiet}."
        return Warn(text + how * plan.policy.guards_workspace)
    return None
