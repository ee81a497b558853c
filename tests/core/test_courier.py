import asyncio
import shutil

import pytest
from dshd.harness.bridge import Chat
from dshd.supervisor import courier, ops
from dshd.supervisor.callers import Caller
from dshd.supervisor.errands import Errand
from dshd.supervisor.ops.table import Call, Line
from dshd.supervisor.pair import Pair
from dshd.supervisor.parts import Parts
from dshd.supervisor.site import Site


def test_the_courier_goes_on_when_the_twin_that_it_owes_a_message_has_been_deleted(tmp_path):
    (tmp_path / "double").mkdir()
    pair = Pair(Parts(Site(str(tmp_path), {}), is_daemon=False))
    asked = {"who": "the twin's agent", "what": "restart", "operation": "restart", "arguments": {}, "folder": "/"}
    errand = Errand(id=1, state="done", side="testbed", caller=Caller.AGENT, chat=Chat(id="chat"), **asked)

    async def deliver():
        assert (await ops.perform(Call(pair, pair.main, Caller.OPERATOR, "/", Line()), "testbed init", {}))["succeeded"]
        await pair.errands.add(errand, None)
        shutil.rmtree(pair.testbed.site.home.path)
        await asyncio.wait_for(courier.run(pair), 0.1)

    with pytest.raises(TimeoutError):
        asyncio.run(deliver())
