"""What one side does to the other. For main and for the operator that is the twin; for the twin it is main."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from ...base.durable import replace_file
from ...base.errors import Conflict, DshdError, NotFound, Refused
from ...base.threads import in_thread
from ...harness import lint
from ...harness.bridge import ACCESS, FULL_ACCESS, READ_ONLY
from ...harness.secrets import HIDDEN, replace_secrets
from ...testbed import files, shell, twin
from ...testbed.gate import Candidate
from ...testbed.hometree import EDITED_MEANWHILE
from ..callers import Caller
from ..confinement import make_confinement_and_environment
from ..errands import Proposal
from ..pair import NO_TWIN
from ..parts import Parts
from ..site import Side
from . import changes, lifecycle, status
from .changes import Evolved
from .lifecycle import AsShown, MainNow, Now
from .table import Arguments, Call, Done, Result, argument, operation, other_side, own_side

MOST_FILE_BYTES = lint.MOST_CONFIG_BYTES
MOST_READ_BYTES = 256 << 10
MOST_MESSAGE_CHARACTERS = 200_000
MOST_COMMAND_CHARACTERS = 4000  # a person must be able to read what they approve
LONGEST_SECONDS = 3600


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it must not hold a NUL character")
    return text


class Message(Arguments):
    text: str = argument(..., "TEXT", "what to say", pattern=r"\S", max_length=MOST_MESSAGE_CHARACTERS)
    timeout: float = argument(600, "--timeout SECONDS", "seconds to wait", gt=0, le=LONGEST_SECONDS)

    def __str__(self) -> str:
        return self.text


class Command(Arguments):
    command: Annotated[str, AfterValidator(_without_nul)] = argument(
        ..., "COMMAND", "a shell command", min_length=1, max_length=MOST_COMMAND_CHARACTERS
    )
    timeout: float = argument(120, "--timeout SECONDS", "seconds to wait", gt=0, le=LONGEST_SECONDS)

    def __str__(self) -> str:
        return self.command


class File(Arguments):
    path: Annotated[str, AfterValidator(_without_nul)] = argument(
        ..., "PATH", "relative to that home", min_length=1, max_length=4096
    )

    def __str__(self) -> str:
        return self.path


class Content(File):
    content: str = argument(..., "< FILE", "the whole new text", max_length=MOST_FILE_BYTES)

    @property
    def details(self) -> str:
        return self.content


class Direction(AsShown):
    to: Side | None = argument(None, "--to SIDE", "`main` or `testbed`: who gets the other's delta")

    @property
    def side(self) -> Side | None:
        return self.to


class Other(status.MainStatus, Result):
    side: Side
    home: str
    next_boot: status.NextBootStatus

    def __str__(self) -> str:
        return status.as_table([*self.rows(self.side), *self.next_boot.rows(), ("home", self.home)])


class Replied(Result):
    reply: str

    def __str__(self) -> str:
        return self.reply


class Executed(Result):
    exit_code: int | None
    stdout: str
    stderr: str

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        ending = {0: "", None: "Its time ran out, and it was killed."}.get(self.exit_code, f"Exit {self.exit_code}.")
        return "\n".join(filter(None, (self.stdout.rstrip("\n"), self.stderr.rstrip("\n"), ending)))


class Text(Result):
    path: str
    content: str

    @property
    def gist(self) -> str:
        return f"read {len(self.content)} characters"

    def __str__(self) -> str:
        return self.content.replace("\r\n", "\n").removesuffix("\n")


@operation("twin status", agent="free", tool="twin_status", only_looks=True)
async def twin_status(call: Call, arguments: Arguments) -> Other:
    """Show the other dsh's state and problems."""
    other = call.pair.parts_of(call.other_side)
    fields = vars(await status.of_side(other))
    if not call.pair.baseline.is_set:
        fields["problems"] = [NO_TWIN]
    return Other(**fields, side=other.site.side, home=str(other.site.home.path), next_boot=status.next_boot_of(other))


@operation("twin message", agent="free", tool="twin_message", transcribed=True, stops_with_caller=True)
async def message(call: Call, arguments: Message) -> Replied:
    """Send text to the other dsh's agent, and wait for its reply."""
    pair, receiver, chat = call.pair, call.other, call.chat
    access = FULL_ACCESS
    if call.caller is Caller.AGENT:
        pair.messenger.allowance.spend(time.monotonic())
        access = chat.access if chat and chat.access in ACCESS else READ_ONLY
    reply = await pair.messenger.send(
        receiver,
        arguments.text,
        access,
        arguments.timeout,
        # One who is answering a message must not wait in turn, or the two sides could wait for each other.
        may_wait=not chat.is_thread if chat else call.caller is not Caller.AGENT,
        sent=lambda: pair.note(call.who, f"twin message {arguments}", f"sent to {receiver.site.name}"),
    )
    return Replied(reply=reply)


@operation("twin exec", tool="twin_exec", transcribed=True, acts_on=other_side, stops_with_caller=True)
async def execute(call: Call, arguments: Command) -> Executed:
    """Run a shell command in the other dsh's home, with its `dsh` on PATH. A snapshot comes first.

    In the twin, it writes only where the twin may. On main, it is unsandboxed.
    """
    site, dsh = call.other.site, await call.pair.main.chosen.get()
    await in_thread(lambda: site.keep(site.capture(), "before twin exec", dsh))
    confinement, environment = await in_thread(make_confinement_and_environment, site)
    ran = await shell.run(arguments.command, site.home, dsh, environment, arguments.timeout, confinement)
    site.learn_secrets(lint.read_config(site.home))
    hide = site.redact.foreign_text
    return Executed(exit_code=ran.status, stdout=hide(ran.stdout), stderr=hide(ran.stderr))


@operation("twin read", agent="free", tool="twin_fs_read", only_looks=True, transcribed=True)
async def read(call: Call, arguments: File) -> Text:
    """Read a text file, or list a folder, in the other dsh's home. Secrets are hidden."""
    site, path = call.other.site, _within_reach(call.other, arguments.path)

    def load() -> str:
        file = site.home.path / path
        if file.is_dir():
            return "".join(sorted(f"{each.name}{'/' * each.is_dir()}\n" for each in file.iterdir()))
        if not file.is_file():
            raise NotFound(f"cannot read {arguments.path}: there is no such file in {site.home.path}")
        if file.stat().st_size > MOST_READ_BYTES or b"\0" in (content := file.read_bytes()):
            raise Refused(f"cannot read {arguments.path}: it is not text of up to {MOST_READ_BYTES >> 10} KiB")
        return site.redact.foreign_text(
            replace_secrets(path, content.decode(errors="replace"), lambda _name, _value: HIDDEN)
        )

    try:
        return Text(path=path, content=await in_thread(load))
    except OSError as error:
        raise DshdError(f"cannot read {arguments.path}: {error.strerror}") from error


async def _as_written(call: Call, arguments: Content) -> Proposal | None:
    site, path = call.other.site, _within_reach(call.other, arguments.path)
    if HIDDEN in arguments.content:
        raise Refused(f"cannot write {path}: the text holds {HIDDEN}, which would replace a secret that was hidden")
    if (site.home.path / path).is_dir():
        raise Refused(f"cannot write {path}: it is a folder")
    if not site.scope.holds(path):
        return None
    now = await in_thread(site.capture)
    return now, await in_thread(now.with_text, path, arguments.content)


def _main_if_other(call: Call) -> Side | None:
    return "main" if call.other_side == "main" else None


@operation(
    "twin write",
    tool="twin_fs_write",
    transcribed=True,
    acts_on=other_side,
    freeze=_as_written,
    restarts=_main_if_other,
)
async def write(call: Call, arguments: Content) -> Result:
    """Write a whole file in the other dsh's home; on main, as an evolve. A snapshot comes first."""
    other, site, path = call.other, call.other.site, _within_reach(call.other, arguments.path)
    proposal = call.proposal or await _as_written(call, arguments)
    if proposal and other is call.pair.main:
        return await changes.evolve_side(call, other, f"twin write {path}", changes.from_proposal(proposal))

    def put() -> Path | None:
        """Return where the previous version is kept, if no snapshot holds it."""
        site.keep(now := site.capture(), "before twin write", other.chosen.known)
        if proposal and proposal[0].entry(path) != now.entry(path):
            raise Conflict(f"cannot go on: {path} {EDITED_MEANWHILE}")
        file = site.home.path / path
        copy = None
        if not proposal and file.is_file():
            copy = twin.make_set_aside_path(site.state) / path
            copy.parent.mkdir(parents=True)
            shutil.copy2(file, copy)
        replace_file(file, arguments.content.encode(), file.stat().st_mode & 0o777 if file.exists() else 0o600)
        return copy

    try:
        async with other.writer.lock:
            copy = await in_thread(put)
    except OSError as error:
        raise DshdError(f"cannot write {arguments.path}: {error.strerror}") from error
    if not proposal:
        kept = f" The previous version is kept as {copy}." if copy else ""
        return Done(message=f"Wrote {path}. It is not configuration or code, so it is no part of the delta.{kept}")
    return Done(message=f"Wrote {path}.{'' if site.home.is_hot_loaded(path) else ' A restart of the twin loads it.'}")


@operation("twin restart", tool="twin_restart", transcribed=True, acts_on=other_side, restarts=other_side)
async def restart(call: Call, arguments: Now) -> MainNow:
    """Restart the other dsh once its running turns are done."""
    return await lifecycle.restart_side(call.other, call.report, now=arguments.now)


def _receiver(call: Call, arguments: Direction) -> Side:
    """An agent sends its own delta. A person means the twin's."""
    return arguments.to or (call.other_side if call.caller is Caller.AGENT else "main")


async def _senders_delta(call: Call, arguments: Direction) -> Proposal:
    pair, site = call.pair, call.pair.twin.site

    def capture() -> Proposal:
        common, is_for_main = site.tree(pair.baseline.get().tree), _receiver(call, arguments) == "main"
        sender = site.capture() if is_for_main else pair.crossing.to_twin(pair.main.site.capture())
        site.learn_secrets(sender.config)
        return common, twin.get_twin_delta(common, sender) if is_for_main else twin.delta(common, sender)

    return await in_thread(capture)


@operation(
    "twin evolve", tool="twin_evolve", transcribed=True, acts_on=other_side, freeze=_senders_delta, restarts=own_side
)
async def evolve(call: Call, arguments: Direction) -> Evolved:
    """Merge one side's delta into the other, by default the caller's, through the gate. For a person, the twin's."""
    pair, receiver = call.pair, call.pair.on(_receiver(call, arguments))
    is_for_main = receiver is pair.main
    async with pair.merging:
        common, sent = (pair.twin.site.tree(each.id) for each in call.proposal or await _senders_delta(call, arguments))
        arguments.refuse_unless(sent.id)
        if common.id != (await in_thread(pair.baseline.get)).tree:
            raise Conflict("cannot go on: the twin was synced, reset or evolved since this was asked for. Ask again")

        async def propose(base: Candidate) -> Candidate:
            merge = pair.crossing.onto_main if is_for_main else twin.merge
            return replace(base, tree=await in_thread(merge, common, sent, base.tree))

        source = "the twin's delta" if is_for_main else "main's delta"
        baseline = await in_thread(pair.baseline.propose, sent, f"evolve with {source}")
        return await changes.evolve_side(call, receiver, source, propose, now=arguments.now, baseline=baseline)


def _within_reach(other: Parts, typed: str) -> str:
    site = other.site
    path = files.inside(site.home, typed)
    if site.side == "main" and not site.scope.holds(path):
        raise Refused(f"cannot use {typed}: of main's home, the twin reaches only configuration and code")
    return path
