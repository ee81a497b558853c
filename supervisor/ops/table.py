"""The table of operations. Each is written once; `ctl`, the tools, the routes and the reference come from it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...base.errors import Refused
from ...harness.bridge import Chat
from ..callers import Caller
from ..errands import Proposal
from ..pair import Pair
from ..parts import Parts
from ..site import Side

Send = Callable[[dict[str, Any]], None]


class Usage(Refused):
    code = "usage"


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @property
    def runs_the_callers_bytes(self) -> bool:
        """Then even a free operation needs approval."""
        return False

    @property
    def side(self) -> Side | None:
        """The one to act on, if they name it."""
        return None

    @property
    def details(self) -> str:
        """What is too long for `str`, and must be seen before it is approved."""
        return ""

    def __str__(self) -> str:
        given = self.model_dump(exclude_defaults=True)
        return " ".join(name if value is True else f"{name}={value}" for name, value in given.items())


def argument(default: Any, spelling: str, help: str, **limits: Any) -> Any:
    """`spelling` is how it is typed: `ID`, `--now`, `-m TEXT`, `--plugin SPEC...` if it may be repeated, or `< FILE`
    for standard input. A `default` of `...` makes it required.
    """
    return Field(default, description=help, json_schema_extra={"spelling": spelling}, **limits)


class Result(BaseModel):
    """Its fields are what `--json` prints, and `str` of it is what a person reads."""

    @property
    def succeeded(self) -> bool:
        return True

    @property
    def gist(self) -> str:
        """For the transcript."""
        return str(self)


class Done(Result):
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Line:
    """The connection to a caller. By default there is nobody on it."""

    send: Send = lambda _: None
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    """Set just before `hung_up`, if it was a Stop in the caller's chat."""
    answers: asyncio.Queue[str] = field(default_factory=asyncio.Queue[str])
    """From dsh's approval prompt."""


@dataclass(frozen=True)
class Call:
    pair: Pair
    parts: Parts
    """Of the side that is calling."""
    caller: Caller
    folder: str
    """Where the command was typed."""
    line: Line
    chat: Chat | None = None
    proposal: Proposal | None = None
    """The bytes that were approved. They stand in for whatever the arguments point to by now."""

    @property
    def other_side(self) -> Side:
        return "testbed" if self.parts is self.pair.main else "main"

    @property
    def other(self) -> Parts:
        return self.pair.on(self.other_side)

    @property
    def who(self) -> str:
        name = self.parts.site.name
        return {Caller.AGENT: f"{name}'s agent", Caller.USER: f"{name}'s user"}.get(self.caller, "the operator")

    def report(self, progress: str) -> None:
        self.line.send({"progress": self.parts.site.redact(progress)})


def own_side(call: Call) -> Side:
    return call.parts.site.side


def other_side(call: Call) -> Side:
    return call.other_side


@dataclass(frozen=True)
class Operation:
    name: str
    help: str
    arguments: type[Arguments]
    run: Callable[[Call, Any], Awaitable[Result]]
    agent: Literal["free", "approved", "never"] = "approved"
    offline: bool = False
    """It also works while dshd is not running."""
    shows_login: bool = False
    tool: str | None = None
    """Its name as a tool, from which its route follows."""
    route_only: bool = False
    tool_only: bool = False
    seats: tuple[str, ...] = ()
    """If there are any, only their chats are offered the tool."""
    only_looks: bool = False
    """Its route also takes a GET."""
    main_only: bool = False
    """The twin's dsh does not offer it."""
    acts_on: Callable[[Call], Side] = own_side
    restarts: Callable[[Call], Side | None] = lambda _: None
    freeze: Callable[[Call, Any], Awaitable[Proposal | None]] | None = None
    """Copies the bytes that it would use, before a person is asked."""
    transcribed: bool = False
    stops_with_caller: bool = False
    """Others are finished even if their caller has gone."""
    defers_pruning: bool = True
    """It may use trees that are in no snapshot yet. One that can run for hours must not."""

    @property
    def summary(self) -> str:
        return self.help.partition(". ")[0].rstrip(".")

    @property
    def is_hidden(self) -> bool:
        """Only the bridge calls it."""
        return self.seats == ("bridge",)

    @property
    def route(self) -> str | None:
        if self.tool_only:
            return None
        group, _, rest = (self.tool or "").partition("_")
        return {"double": f"/double/{rest}", "twin": f"/double/twin/{rest}"}.get(group)

    def validated(self, arguments: Any) -> Arguments:
        try:
            return self.arguments.model_validate(arguments)
        except ValidationError as error:
            problems = (
                ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
                for each in error.errors()
            )
            raise Usage(f"cannot run `{self.name}`: {'; '.join(problems)}") from error


OPERATIONS: dict[str, Operation] = {}

Handler = TypeVar("Handler", bound=Callable[[Call, Any], Awaitable[Result]])


def operation(name: str, **traits: Any) -> Callable[[Handler], Handler]:
    """The handler's docstring is the help, whose first sentence also describes the tool. `arguments` is the schema."""

    def register(run: Handler) -> Handler:
        _, arguments, _ = get_type_hints(run).values()
        OPERATIONS[name] = Operation(name, " ".join((run.__doc__ or "").split()), arguments, run, **traits)
        return run

    return register
