"""Starting and stopping main, and reaching it."""

from pathlib import Path

from ...base.errors import Conflict, DshdError, Refused
from ...base.races import first_of
from ...base.threads import in_thread
from ...harness.findings import fatal, summarise
from ...harness.logfile import LogFile
from ...testbed.gate import Report
from ..lifesupport import State
from ..parts import Parts
from .table import Arguments, Call, Done, Result, argument, operation, own_side

FOLLOW_SECONDS = 0.2
LOGIN_SECONDS = 2.0

_MEND_THE_TWIN = "dshd does not repair the twin: mend it, or run `dshd ctl testbed reset`"


class Links(Result):
    url: str
    page: str | None
    testbed: str | None
    standby: str | None

    def __str__(self) -> str:
        links = {"dsh": self.url, "dshd": self.page, "testbed": self.testbed, "standby": self.standby}
        return "\n".join(f"{name:9}{link}" for name, link in links.items() if link)


class Lines(Result):
    dsh: list[str]
    dshd: list[str]

    def __str__(self) -> str:
        return "\n".join([*_tagged("dsh", self.dsh), *_tagged("dshd", self.dshd)])


class MainNow(Done):
    state: State
    pid: int | None


class Follow(Arguments):
    follow: bool = argument(False, "-f", "go on printing new lines")
    lines: int = argument(40, "-n COUNT", "how many lines of each log", ge=0, le=10_000)


class Now(Arguments):
    now: bool = argument(False, "--now", "wait for no chat, and heed no warning")


class AsShown(Now):
    expect: str | None = argument(None, "--expect ID", "refuse unless it is still what `--json` showed with this id")

    def refuse_unless(self, present: str) -> None:
        if self.expect not in (None, present):
            raise Conflict("cannot go on: that has changed since it was shown. Look at it again")


@operation("url", agent="never", shows_login=True)
async def url(call: Call, arguments: Arguments) -> Links:
    """Print the login links of dsh, of dshd's page, and of the twin and the standby if they are awake."""
    parts, twin = call.pair.main, call.pair.testbed.keeper.life
    if parts.state == "starting":
        await parts.pulse.until(lambda: parts.state != "starting", LOGIN_SECONDS)
    life, standby = parts.keeper.life, parts.spare.standby.instance
    return Links(
        url=life.instance.gateway.browser_url if life else parts.root_url,
        page=parts.page_url,
        testbed=twin and twin.instance.gateway.login_url,
        standby=standby and standby.gateway.login_url,
    )


@operation("logs", agent="never", defers_pruning=False)
async def logs(call: Call, arguments: Follow) -> Lines:
    """Print the end of dsh's output and of dshd's own log."""
    site = call.parts.site
    files = {"dsh": call.parts.launcher.log_path, "dshd": call.pair.main.site.state / "supervisor.log"}
    read_to: dict[str, int | None] = dict.fromkeys(files)

    def new_lines(name: str, path: Path) -> list[str]:
        text, read_to[name] = LogFile(path).whole_lines_after(read_to[name])
        return site.redact.foreign_text(text).splitlines()

    shown = Lines(
        **{name: new_lines(name, path)[-arguments.lines :][: arguments.lines] for name, path in files.items()}
    )
    while arguments.follow and not call.line.hung_up.is_set():
        if text := str(shown):
            call.line.send({"output": text})
        await first_of(call.line.hung_up.wait(), seconds=FOLLOW_SECONDS)
        shown = Lines(**{name: new_lines(name, path) for name, path in files.items()})
    return shown


@operation("start")
async def start(call: Call, arguments: Arguments) -> MainNow:
    """Start main, and wait until it works."""
    return await start_side(call.parts)


@operation("stop")
async def stop(call: Call, arguments: Arguments) -> MainNow:
    """Stop main. It stays stopped, also when dshd restarts, until `start`."""
    return await stop_side(call.parts, "start")


@operation("restart", tool="double_restart", restarts=own_side)
async def restart(call: Call, arguments: Now) -> MainNow:
    """Restart this dsh once its running turns are done, and resume what that cuts. It also ends safe mode."""
    return await restart_side(call.parts, call.report, now=arguments.now)


async def start_side(parts: Parts) -> MainNow:
    await in_thread(parts.site.intend, stopped=False)
    await in_thread(parts.recovery.start_afresh)
    if not parts.main_works and parts.keeper.fault:
        async with parts.writer.lock, parts.keeper.paused("restart"):
            pass
    parts.keeper.hurry()
    return await confirm_start(parts, "is running")


async def stop_side(parts: Parts, remedy: str) -> MainNow:
    await in_thread(parts.site.intend, stopped=True)
    await parts.keeper.stop("asked to stop")
    message = f"{parts.site.name.capitalize()} is stopped, and stays so until `dshd ctl {remedy}`."
    return MainNow(state=parts.state, pid=None, message=message)


async def restart_side(parts: Parts, report: Report, *, now: bool) -> MainNow:
    if not now:
        await parts.drain.wait(report)
        if parts.main_works and (faults := fatal(await parts.next_boot.check())):
            raise Refused(
                f"cannot restart {parts.site.name}: the next boot will fail, because {summarise(faults)}. "
                "Mend that, or use --now"
            )
    await parts.chosen.refresh_launcher()
    parts.admission.forget_refusal()
    await parts.admission.check_dsh()  # a dsh that cannot be started again is not stopped
    async with parts.writer.lock:
        await in_thread(parts.recovery.start_afresh)
        await parts.drain.note_cut_work()
        async with parts.keeper.paused("restart"):
            await in_thread(parts.site.intend, stopped=False, safe_mode=False)
    return await confirm_start(parts, "was restarted")


async def confirm_start(parts: Parts, done: str) -> MainNow:
    site = parts.site
    try:
        life = await parts.keeper.confirm()
    except DshdError as error:
        hint = "`dshd ctl status` shows what dshd is doing about it" if site.side == "main" else _MEND_THE_TWIN
        raise DshdError(f"{error}. {hint}") from error
    problems = "".join(f"\n  - {each}" for each in life.fitness.findings) if life.fitness else ""
    message = f"{site.name.capitalize()} {done}: {parts.state}, pid {life.instance.pid}.{problems}"
    return MainNow(state=parts.state, pid=life.instance.pid, message=message)


def _tagged(name: str, lines: list[str]) -> list[str]:
    return [f"{name:4} | {line}" for line in lines]
