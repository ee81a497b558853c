import asyncio

from dshd.supervisor import ledger
from dshd.supervisor.callers import Caller
from dshd.supervisor.errands import Errand, Errands
from dshd.supervisor.pulse import Pulse
from dshd.supervisor.site import Site

ASKED = {"who": "main's agent", "what": "restart", "operation": "restart", "arguments": {}, "folder": "/"}


def test_a_request_that_waits_outlasts_any_number_of_later_ones_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_ENTRIES", 3)
    errands = Errands(site := Site(str(tmp_path), {}), Pulse())
    for number, state in enumerate(["waiting", *["done"] * 5], 1):
        errand = Errand(id=number, state=state, side="main", caller=Caller.AGENT, chat=None, **ASKED)
        asyncio.run(errands.add(errand, None))

    (errands := Errands(site, Pulse())).take_up()

    assert [each.id for each in errands.waiting] == [1]
    assert [each.id for each in errands.history.newest_first()] == [6, 5, 4, 1]
