import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest
from dshd.base.errors import Damaged
from dshd.plans.decide import OPERATOR
from dshd.plans.founding import Draft, found
from dshd.plans.model import Charter
from dshd.plans.store import Log
from dshd.supervisor.planning.registry import FILE, Registry, prune_plans
from dshd.supervisor.pulse import Pulse
from dshd.supervisor.site import Site

from .planning import order

DRAFT = Draft(Charter(kind="pair", title="Demo", workspace="/w"), (order("a"),))
PAGE_BYTES = 4096
DAMAGES = {
    "empty": lambda content: b"",
    "zeros": lambda content: bytes(len(content)),
    "cut short": lambda content: content[: 2 * PAGE_BYTES],
    "the page of the events": lambda content: content[:PAGE_BYTES] + bytes(PAGE_BYTES) + content[2 * PAGE_BYTES :],
}


@pytest.fixture
def site(tmp_path):
    site = Site(str(tmp_path), {})
    with closing(Log(site.state / FILE)) as log:
        log.append(found(DRAFT, 1, "00000001", OPERATOR, None, 0), is_live=False)
    return site


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_database_is_named_refused_and_left_as_it_is(site, damage):
    path = site.state / FILE
    path.write_bytes(content := damage(path.read_bytes()))
    plans = Registry(site, Pulse())

    plans.take_up()

    async def run_commands():
        for command in (plans.newest(10), plans.get(1), plans.last_in("/w", "board"), plans.found(DRAFT, OPERATOR)):
            with pytest.raises(Damaged, match=r"plans\.db: it is damaged"):
                await command

    asyncio.run(run_commands())
    with pytest.raises(Damaged):
        prune_plans(site.state, 0)
    (note,) = site.troubles.values()
    assert f"{path}: it is damaged" in note
    assert path.read_bytes() == content


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_wal_of_an_emptied_or_missing_database_is_kept(site, tmp_path, is_deleted):
    with closing(Log(site.state / FILE)) as log:
        log.append(found(DRAFT, 2, "00000002", OPERATOR, None, 0), is_live=True)
        copy = shutil.copytree((site.state / FILE).parent, tmp_path / "copy")
    wal_content = (copy / "plans.db-wal").read_bytes()
    (copy / "plans.db").unlink()
    if not is_deleted:
        (copy / "plans.db").touch()

    with pytest.raises(Damaged):
        Log(copy / "plans.db")

    assert wal_content and (copy / "plans.db-wal").read_bytes() == wal_content


def test_a_damaged_plan_that_has_ended_is_named_once_it_is_read(site):
    with closing(sqlite3.connect(site.state / FILE, isolation_level=None)) as connection:
        connection.execute("UPDATE events SET data = '{'")
    plans = Registry(site, Pulse())

    with pytest.raises(Damaged):
        asyncio.run(plans.get(1))

    plans._log.close()
    assert "cannot read plan 1" in site.troubles["plan 1"]
