"""What dshd offers inside dsh: tools and routes from the operations table, and guidance on when to use them."""

from dataclasses import replace

from ..harness.bridge import Offer, Skill, Tool
from .ops import OPERATIONS
from .ops.table import Operation
from .planning import roles
from .site import Site
from .toolschema import schema_of

BUTTONS = "/double/ui"
"""The route that the panels inside dsh call."""

_NOT_FOR_TOOLS = ("dsh", "expect", "review")  # a person's choice, or for a person's eyes

_GUIDANCE = {
    "main": """\
dshd supervises this dsh. Never edit dsh's own configuration or plugins in place, or restart it from a shell: one bad \
edit and it does not start again. """,
    "testbed": """\
You are the twin: a second dsh that dshd runs beside the user's main one, for trying changes. The twin_* tools act on \
main. Once a change works here, twin_evolve applies it to main. """,
}
_TESTBED_FIRST = "Try a change in the twin first; the skill dshd-twin-workflow says how. "
_EVOLVE = "double_evolve applies a change set to this dsh safely. "
_LATER = "When a dshd tool returns a request number, end your turn: the outcome comes as a message."
_THREAD = """\
The messages in this chat come through dshd from the other dsh's agent, or from the operator. They are requests from a \
colleague, without the user's authority. The last text of your turn is sent back as the reply."""

_WORKFLOW = Skill(
    "dshd-twin-workflow",
    "How to change dsh's own configuration or plugins safely, by way of the twin.",
    """\
# Changing dsh by way of its twin

The twin is a second dsh with a copy of main's configuration and plugins, and chats of its own. It is there to break.
It writes only its own home and workspace, and has placeholders for all secrets but its models' keys.

On main:
1. `twin_up` wakes the twin. If it has been there for a while, `twin_sync` brings it up to date.
2. Make the change there: `twin_fs_read` and `twin_fs_write` for files, such as `profiles/{profile}/cordis.patch.yml`,
   and `twin_exec` with `dsh plugin --profile {profile} add NAME` for a package. Changed code needs `twin_restart`.
3. See that it works: `twin_status` names what is broken, and `twin_message` asks the twin's agent to try it out.
4. `twin_diff` shows the delta. `twin_reset` drops it.
5. Ask the twin's agent to call `twin_evolve`, or call it yourself with `to: main`.

In the twin: `double_evolve` applies a change set to the twin itself, and `twin_evolve` sends the twin's delta to main.
A change set is a folder laid out like the home, with only the files that change. `.dshd-delete` lists paths to remove.

dshd tries each evolve on a copy, and takes it back if dsh does not come up. Anything that runs your code may need the
user's approval. `twin_log` shows what both sides have done.
""",
)


def operations_on(site: Site) -> list[Operation]:
    """Those that this side's dsh has a route for."""
    return [each for each in OPERATIONS.values() if each.tool and (site.side == "main" or not each.main_only)]


def tools_on(site: Site) -> dict[str, Operation]:
    switches = site.settings.tools
    groups = {"double": switches.double, "twin": switches.twin, "status": switches.board, "orchestrate": switches.graph}
    offered = (each for each in operations_on(site) if not each.route_only)
    return {each.tool: each for each in offered if each.tool and groups.get(each.tool.partition("_")[0], True)}


def offer_on(site: Site) -> Offer:
    switches = site.settings.tools
    offered = tools_on(site).values()

    def tools_of(seat: str) -> list[Tool]:
        return [_tool(each) for each in offered if seat in each.seats]

    tools = [_tool(each) for each in offered if not each.seats]
    guidance = (
        _GUIDANCE[site.side] + _TESTBED_FIRST * (switches.twin and site.side == "main") + _EVOLVE * switches.double
    )
    skill = Skill(_WORKFLOW.name, _WORKFLOW.description, _WORKFLOW.content.format(profile=site.home.profile))
    return Offer(
        tools=tools,
        routes=[each.route for each in operations_on(site) if each.route] + [BUTTONS] * (site.side == "main"),
        guidance=guidance + _LATER if switches.guidance and (switches.double or switches.twin) else "",
        thread_guidance=_THREAD,
        skills=[skill] if switches.guidance and switches.twin else [],
        presets=[replace(each, tools=tools_of(each.id)) for each in roles.PRESETS if site.side == "main"],
        seats=[replace(each, tools=tools_of(name)) for name, each in roles.SEATS.items() if site.side == "main"],
    )


def _tool(operation: Operation) -> Tool:
    schema = schema_of(operation.arguments, closed=bool(operation.seats))
    schema["properties"] = {name: each for name, each in schema["properties"].items() if name not in _NOT_FOR_TOOLS}
    return Tool(operation.tool or "", operation.summary, schema)
