"""Every call of `DshClient`, in one sequence that is recorded from a real dsh and replayed in the contract tests."""

from dshd.harness.api.errors import CallFailedError
from dshd.harness.api.types import make_text_content

SESSION_ID = "contract"


async def run_scenario(client, workspace, wait_for_turn):
    """Return the result of each step by name. `wait_for_turn` is awaited after the prompt."""
    results = {}
    await client.ping(10)
    results["presets"] = await client.list_presets()
    results["catalog"] = await client.get_model_catalog()
    results["provider"] = await client.get_default_provider()
    results["plugins"] = await client.list_plugins()
    results["missing state"] = await client.get_session_state("missing")
    try:
        await client.create_session(workspace, "other", "missing")
    except CallFailedError as error:
        results["missing preset"] = error.dsh_code
    results["session id"] = await client.create_session(workspace, SESSION_ID, "standard")
    await client.rename_session(SESSION_ID, "Contract")
    await client.set_access(SESSION_ID, "read-only")
    await client.send_prompt(SESSION_ID, make_text_content("@@read note.txt"), "request-1")
    await wait_for_turn()
    results["state"] = await client.get_session_state(SESSION_ID)
    results["events"] = await client.read_events(SESSION_ID, results["state"])
    results["sessions"] = await client.list_sessions()
    results["has goal"] = await client.rearm_goal(SESSION_ID)
    return results
