"""Whether a dsh that answers can also do its work. Main and trials get the same checks."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from ..harness import lint, output
from ..harness.api.client import DshClient
from ..harness.api.errors import CallFailedError, UnavailableError
from ..harness.findings import MISSING_API_KEY, Finding
from ..harness.home import Home
from ..harness.instance import Instance
from . import checks

SESSION_LIST = "chat list"

Check = Callable[[DshClient], Awaitable[list[Finding]]]


@dataclass(frozen=True)
class Fitness:
    findings: tuple[Finding, ...] = ()
    hints: tuple[Finding, ...] = ()
    """What is missing but normal in a new home."""
    unchecked: Mapping[str, str] = field(default_factory=dict[str, str])
    """By the name of a check, why it could not be made. That is never a fault."""
    rejected: tuple[Finding, ...] = ()
    """Not faults of this run, but of the next."""

    def drop_findings(self, keys: Collection[str]) -> "Fitness":
        return replace(self, findings=tuple(finding for finding in self.findings if finding.key not in keys))


async def examine(instance: Instance, home: Home, check_sessions: Check = checks.check_session_list) -> Fitness:
    """Run every check on `instance`. Raises `NoResponseError` if dsh stops responding meanwhile."""
    client, boot_output = instance.client, instance.output
    unchecked: dict[str, str] = {}

    async def run_check(name: str, check: Awaitable[list[Finding]]) -> list[Finding]:
        try:
            return await check
        except (UnavailableError, CallFailedError) as error:
            unchecked[name] = str(error)
        except (KeyError, TypeError, AttributeError):
            unchecked[name] = "this dsh responds in an unknown format"
        return []

    findings = await run_check(SESSION_LIST, check_sessions(client))  # alone, so that one login serves the rest
    results = await asyncio.gather(
        run_check("plugins", checks.check_plugins(client, boot_output)),
        run_check("parts of plugins", checks.check_plugin_parts(client)),
        run_check("presets", checks.check_presets(client)),
        run_check("browser code", checks.check_browser_code(client)),
        run_check("default model", checks.check_default_model(client)),
    )
    findings += [finding for result in results for finding in result]
    findings += [finding for finding in output.composition_warnings(boot_output) if finding.kind == "bundle"]
    findings += lint.check_core_copies(home, home.is_real_folder)
    rejected = await run_check("rejected edits", checks.check_rejected_edits(client))
    hints = tuple(finding for finding in findings if finding.key == MISSING_API_KEY)
    return Fitness(tuple(findings), hints, unchecked, tuple(rejected)).drop_findings([MISSING_API_KEY])


def group_by_reason(reasons_by_name: Mapping[str, str]) -> list[str]:
    """Return one line for each distinct reason, with the names that it applies to."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in sorted(reasons_by_name.items()):
        names_by_reason.setdefault(reason, []).append(name)
    return [f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()]
