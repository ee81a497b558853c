"""Record a dsh's responses for the contract tests: `DSHD_TEST_DSH=COMMAND python -m contracts.record`, in `tests/`.

A recording keeps the shape of each response. Long texts and long lists are cut, and local paths are replaced.
"""

import asyncio
import json
import tempfile
from pathlib import Path

from contracts.scenario import SESSION_ID, run_scenario
from dshd.harness.api.client import DshClient
from dshd.harness.api.gateway import Gateway
from rig import programs
from rig.client import Client
from rig.deployment import Deployment, get_version, write
from rig.waiting import until

MAX_TEXT_LENGTH = 60
MAX_LIST_LENGTHS = {"entries": 5, "rows": 2, "tools": 1, "agentPresets": 1}
PLACEHOLDER_ROOT = "/home/user"


class RecordingGateway(Gateway):
    def __init__(self, origin):
        super().__init__(origin)
        self.exchanges = []

    async def _send_request(self, verb, path, body, timeout_seconds):
        status, content = await super()._send_request(verb, path, body, timeout_seconds)
        if verb == "POST" and status == 200:
            self.exchanges.append({"path": path, "request": body, "response": shorten_value(json.loads(content))})
        return status, content


def shorten_value(value, key=None):
    if isinstance(value, dict):
        return {name: shorten_value(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [shorten_value(item) for item in value[: MAX_LIST_LENGTHS.get(key)]]
    is_long_text = isinstance(value, str) and len(value) > MAX_TEXT_LENGTH and not value.startswith("/")
    return "[cut]" if is_long_text else value


async def record_exchanges(deployment, url):
    async def wait_for_turn():
        await asyncio.to_thread(until, lambda: Client(url).endings(SESSION_ID))

    gateway = RecordingGateway(url)
    gateway.set_login_url(url)
    await run_scenario(DshClient(gateway), str(deployment.workspace), wait_for_turn)
    await gateway.close()
    return gateway.exchanges


def main():
    with tempfile.TemporaryDirectory() as root, Deployment(Path(root)) as deployment:
        write(deployment.workspace / "note.txt", "the note")
        _, url = deployment.furnish().start_dsh_by_hand()
        exchanges = asyncio.run(record_exchanges(deployment, url))
    lines = "".join(f"{json.dumps(exchange)}\n" for exchange in exchanges)
    output_file = Path(__file__).with_name(f"{get_version(programs.DEFAULT_DSH)}.jsonl")
    output_file.write_text(lines.replace(root, PLACEHOLDER_ROOT))


if __name__ == "__main__":
    main()
