"""The read-only checks of a running dsh's parts.

Each returns findings, or raises `UnavailableError` or `CallFailedError` if this dsh cannot answer the question.
"""

from ..harness import output
from ..harness.api.adapters import LIST_TIMEOUT_SECONDS
from ..harness.api.client import DshClient
from ..harness.api.errors import CallFailedError, EndpointNotFoundError, NoResponseError, UnavailableError
from ..harness.findings import Finding
from ..harness.launch import OWN_ROWS
from ..harness.lint import VITAL_ROWS

QUICK_LIST_TIMEOUT_SECONDS = 0.5
WATCHER_DEBOUNCE_MS = 100  # after one change to a file, the watcher of dsh 0.1 drops any other for 50 ms

# Inactive in the bundled dsh, because its package is a separate download.
_NEVER_WORKED = {("office-to-pdf", "@deepseek-ai/dsh-office-to-pdf")}
_PHASE_REASONS = {None: "it could not be imported", "failed": "it failed to start", "pending": "it waits for a service"}


async def check_plugins(client: DshClient, boot_output: str) -> list[Finding]:
    reasons = output.row_failures(boot_output)
    try:
        entries = await client.list_plugins()
    except EndpointNotFoundError:  # the inventory is a plugin too, and can be disabled
        failed_rows = reasons.keys() - {*OWN_ROWS, *(row for row, _ in _NEVER_WORKED)}
        return [Finding("plugin", row, f"plugin {row} is not active: {reasons[row]}") for row in sorted(failed_rows)]
    findings: list[Finding] = []
    for entry in entries:
        row, module, phase = entry["entryId"].rpartition(":")[2], entry["moduleName"], entry["fiberPhase"]
        is_expected = row in OWN_ROWS or ((row, module) in _NEVER_WORKED and phase is None)
        if entry["enabled"] and phase != "active" and not is_expected:
            reason = reasons.get(row) or _PHASE_REASONS.get(phase, phase)
            findings.append(Finding("plugin", row, f"plugin {row} ({module}) is not active: {reason}"))
    return findings


async def check_plugin_parts(client: DshClient) -> list[Finding]:
    errors = {part["row"]: part["error"] for part in await client.query_bridge("failed-parts")}
    return [
        Finding("plugin", row, f"a part of plugin {row} failed to start: {output.one_line(error)}")
        for row, error in errors.items()
        if row not in OWN_ROWS
    ]


async def check_rejected_edits(client: DshClient) -> list[Finding]:
    """Find the edits that the running dsh has silently rejected, and that its next boot will read."""
    findings: list[Finding] = []
    for edit in await client.query_bridge("rejected-edits"):
        row, edited_after_ms = edit["row"], edit.get("editedAfterMs")
        if not edited_after_ms:
            subject = f"row {row}" if row else "a patch"
            detail = f"dsh has not taken up the edit of {subject}: {output.one_line(edit['error'])}"
            findings.append(Finding("config", f"edit of {row}", detail, fatal=row in (None, *VITAL_ROWS)))
        elif edited_after_ms < WATCHER_DEBOUNCE_MS:
            detail = "dsh read a patch while it was half saved, and may have missed the edit. `dshd ctl check` tries it"
            findings.append(Finding("config", "missed edit", detail))
    return findings


async def check_presets(client: DshClient) -> list[Finding]:
    try:
        presets = await client.list_presets()
    except EndpointNotFoundError:
        raise
    except CallFailedError as error:
        return [Finding("chat", "presets", f"a chat cannot be opened: the presets do not load: {error}", fatal=True)]
    findings: list[Finding] = []
    for preset in presets:
        if preset.get("broken"):
            detail = f"preset {preset['id']} is broken: {preset['broken']}"
            findings.append(Finding("preset", f"preset-{preset['id']}", detail, fatal=preset["isDefault"]))
    if not any(preset["isDefault"] for preset in presets):
        detail = "a chat cannot be opened: the default preset does not exist (agent-preset/not-found)"
        findings.append(Finding("chat", "agent-preset-registry", detail, fatal=True))
    return findings


async def check_session_list(client: DshClient, timeout_seconds: float | None = None) -> list[Finding]:
    """List the sessions, which one damaged log can prevent."""
    try:
        await client.list_sessions(timeout_seconds)
    except CallFailedError as error:
        return [Finding("chat", "session-controller", f"a chat cannot be opened: {error}", fatal=True)]
    return []


async def check_session_list_quickly(client: DshClient) -> list[Finding]:
    """Like `check_session_list`, but a list that takes longer than `QUICK_LIST_TIMEOUT_SECONDS` passes."""
    try:
        return await check_session_list(client, QUICK_LIST_TIMEOUT_SECONDS)
    except NoResponseError:
        return []


async def check_session_list_fully(client: DshClient) -> list[Finding]:
    """Like `check_session_list`, with enough time for a home that has many sessions."""
    try:
        return await check_session_list(client, LIST_TIMEOUT_SECONDS)
    except NoResponseError as error:
        raise UnavailableError(f"the chats cannot be listed: {error}") from error


async def check_default_model(client: DshClient) -> list[Finding]:
    """Find a missing adapter or API key, neither of which dsh reports until a turn fails."""
    provider = await client.get_default_provider()
    if not provider.has_adapter:
        detail = f"the default model's provider {provider.name} has no adapter (NO_ADAPTER)"
        return [Finding("model", "agent-default-model", detail, fatal=True)]
    if not provider.has_api_key:
        return [Finding("model", "key", f"{provider.name} has no API key yet: add one in dsh's settings")]
    return []


async def check_browser_code(client: DshClient) -> list[Finding]:
    """Find browser code that does not parse. One such file prevents the whole UI from loading."""
    findings: list[Finding] = []
    for module in await client.query_bridge("browser-code"):
        if module["error"] and module["id"] not in OWN_ROWS:
            detail = f"browser code of {module['id']} does not parse: {module['error']}"
            findings.append(Finding("browser", module["id"], detail, fatal=True, file=module["path"]))
    return findings
