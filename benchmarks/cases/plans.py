"""How soon a stop shows, and what 1,000 chats and 1,000 finished plans cost beside ten of each.

A stop is timed from dsh's own `turn/end` event to the first `plan show`, straight on the socket, that tells of it.
The chats are copies of one that dsh made. Both homes have one open plan whose Challenger is in a turn,
so that dshd has something to watch while it idles.
"""

import time
from contextlib import ExitStack
from functools import partial
from statistics import median

import psutil
from dshd.plans.commands import Start, Submit, Verify
from dshd.plans.decide import OPERATOR, Actor, decide
from dshd.plans.founding import Draft, found
from dshd.plans.model import Charter, Order, Report, Verdict
from dshd.plans.store import Log
from kit.interfaces import by_ctl, by_route
from kit.sites import Size, new_site, start_dshd
from kit.table import compare, row, spread
from kit.timing import cpu_seconds, interleave
from rig.copies import copy_chat
from rig.crew import END, Crew, Pause, steps, write_plan
from rig.deployment import seat
from rig.waiting import until

NEEDS = ()
SAMPLES_A_ROUND = 7
FEW, MANY = 10, 1000
SETTLE_SECONDS, WINDOW_SECONDS = 10, 60
MOST_SECONDS = 0.25


def add_finished_plans(site, count):
    log, orders = Log(site.state / "plans/plans.db"), [Order(id=each, title=each, instructions=each) for each in "abc"]
    for number in range(1, count + 1):
        draft = Draft(Charter(kind="pair", title=f"Plan {number}", workspace=f"/work/{number}"), tuple(orders))
        log.append(decision := found(draft, number, f"{number:08x}", OPERATOR, None, time.time()), is_live=True)
        executor = Actor("chat", decision.plan.seats["challenger"].session)
        work = [(executor, each) for name in "abc" for each in (Start(name), Submit(name, Report(summary="done")))]
        for actor, command in (*work, (OPERATOR, Verify(None, Verdict(passed=True)))):
            decision = decide(decision.plan, actor, command, time.time())
            log.append(decision, is_live=not decision.plan.outcome)
    log.close()


def furnished(stack, folder, count):
    site = stack.enter_context(new_site(folder))
    add_finished_plans(site, count)
    start_dshd(site, until_known_good=True)
    chat = site.completes_a_turn()
    site.ctl("stop")
    copy_chat(site.home, chat, count - 1)
    site.ctl("start")
    return site


def restart(site):
    seconds = by_ctl(site, "restart")
    await_quiet(site)
    return seconds


def await_quiet(site):
    """After a start, dshd has dsh list all chats once."""
    dsh = psutil.Process(site.pid)
    time.sleep(SETTLE_SECONDS)
    until(lambda: dsh.cpu_percent(interval=SETTLE_SECONDS / 2) < 2)


def open_a_plan(site):
    site.crew = Crew(site.model)
    site.pause = site.crew.at("start a", Pause(END))
    site.plan = site.json("plan", "create", write_plan(site, tasks=steps("a")))["id"]
    site.pause.wait()


def stop_shown(site):
    following = site.crew.at("start a", Pause(END))
    site.pause.over.set()
    deadline = time.monotonic() + SETTLE_SECONDS
    while seat(plan := site.poll("plan show", id=site.plan), "challenger")["liveness"] != "stopped":
        assert time.monotonic() < deadline, plan
        time.sleep(0.002)
    shown = time.time()
    ended = [each for each in site.client().events(seat(plan, "challenger")["session"]) if each["type"] == "turn/end"]
    site.poll("plan resume", id=site.plan)
    site.pause = following
    following.wait()
    return shown - ended[-1]["time"] / 1000


def measure(folder, rounds):
    count = MANY * Size.times
    with ExitStack() as stack:
        sites = {"few": furnished(stack, folder / "few", FEW), "many": furnished(stack, folder / "many", count)}
        peer, title = f"with {FEW}", f"{count:,} chats and finished plans"
        for site in sites.values():
            await_quiet(site)
        taken = interleave(rounds, **{key: partial(restart, site) for key, site in sites.items()})
        yield compare(f"`dshd ctl restart`, from start to end, {title}", taken["many"], peer, taken["few"])
        for site in sites.values():
            open_a_plan(site)

        def both(sample):
            taken = interleave(rounds * SAMPLES_A_ROUND, **{key: partial(sample, site) for key, site in sites.items()})
            return taken["many"], peer, taken["few"]

        time.sleep(SETTLE_SECONDS)
        daemons = [psutil.Process(sites[key].daemon.pid) for key in ("many", "few")]
        before = [cpu_seconds(each) for each in daemons]
        time.sleep(WINDOW_SECONDS)
        many, few = ((cpu_seconds(each) - used) / WINDOW_SECONDS for each, used in zip(daemons, before, strict=True))
        yield compare(f"Idle share of a core, {title}", [many], peer, [few], at_most=1.2, unit="%")
        many, few = (each.memory_info().rss for each in daemons)
        yield compare("Its resident memory", [many], peer, [few], at_most=1.2, unit="MiB")
        for name, interface in (("`ctl`", by_ctl), ("route", by_route)):
            shown = both(lambda site, interface=interface: interface(site, "plan show", id=site.plan))
            yield compare(f"`plan show`, {title}: {name}", *shown, at_most=1.2, unit="ms")
        many, _, few = both(stop_shown)
        verdict = "met" if median(many) <= MOST_SECONDS else "missed"
        yield row(
            f"A turn's end to `stopped`, {title}", spread(many, "ms"), peer, spread(few, "ms"), "-", "250 ms", verdict
        )
