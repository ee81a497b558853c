import asyncio
import sqlite3
from contextlib import closing

import pytest
from dshd.base.errors import NotFound
from dshd.plans import store
from dshd.plans.commands import Cancel, Retry
from dshd.plans.decide import OPERATOR, decide
from dshd.plans.founding import Draft, found
from dshd.plans.model import Charter
from dshd.plans.store import KEPT_SECONDS, Log
from dshd.supervisor.planning.registry import FILE, Registry, prune_plans
from dshd.supervisor.pulse import Pulse
from dshd.supervisor.site import Site

from .planning import order

LATER = KEPT_SECONDS + 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "double" / FILE


@pytest.fixture
def log(path, monkeypatch):
    monkeypatch.setattr(store, "MOST_ENDED", 2)
    with closing(Log(path)) as log:
        yield log


def add(log, kind="pair", *, ended=0.0, is_live=False):
    draft = Draft(Charter(kind=kind, title="Demo", workspace="/w"), () if kind == "board" else (order("a"),))
    made = found(draft, number := log.next_number(), f"{number:08x}", OPERATOR, None, 0)
    log.append(made, is_live=is_live)
    if kind != "board" and not is_live:
        log.append(decide(made.plan, OPERATOR, Cancel(), ended), is_live=False)


def kept(path):
    with closing(sqlite3.connect(path)) as db:
        columns = ("id FROM plans", "plan FROM events", "plan FROM seats")
        plans, events, seats = ({number for (number,) in db.execute(f"SELECT {each}")} for each in columns)
    assert plans == events == seats
    return sorted(plans)


def test_the_oldest_ended_plans_go_but_no_open_plan_and_no_board(log, path):
    add(log, is_live=True)
    add(log, "board")
    for _ in range(4):
        add(log)
    add(log, "board")
    assert (log.prune(LATER), kept(path), log.next_number()) == (2, [1, 2, 5, 6, 7], 8)


def test_a_plan_stays_for_a_month_after_its_last_event_however_many_follow(log, path):
    for ended in (100, 0, 0, 0):
        add(log, ended=ended)
    assert log.prune(KEPT_SECONDS) == 0
    assert (log.prune(LATER), kept(path)) == (1, [1, 3, 4])
    assert (log.prune(LATER + 100), kept(path)) == (1, [3, 4])


def test_a_backlog_goes_in_parts_and_the_file_stops_growing(log, path, monkeypatch):
    monkeypatch.setattr(store, "MOST_PRUNED", 10)
    pages = []
    for _ in range(4):
        for _ in range(15):
            add(log)
        assert log.prune(LATER) == 10
        log.prune(LATER)
        with closing(sqlite3.connect(path)) as db:
            pages += db.execute("PRAGMA page_count").fetchone()
    assert pages[-1] <= pages[1] + 1


def test_a_plan_that_is_pruned_while_in_memory_cannot_be_half_brought_back(log, path, tmp_path):
    for _ in range(3):
        add(log)
    plans = Registry(site := Site(str(tmp_path), {}), Pulse())

    async def retry_too_late():
        await plans.get(1)
        prune_plans(site.state, LATER)
        with pytest.raises(NotFound):
            await plans.do(1, OPERATOR, Retry())
        with pytest.raises(NotFound):
            await plans.get(1)

    asyncio.run(retry_too_late())
    plans._log.close()
    assert (kept(path), site.troubles) == ([2, 3], {})


def test_pruning_makes_no_log_for_a_home_without_plans(tmp_path):
    prune_plans(tmp_path, LATER)
    assert not any(tmp_path.iterdir())
