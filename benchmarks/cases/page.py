"""How soon a change shows on the page, and what 10,000 incidents and transcript entries add to its loading.

A change is timed from just before its command goes to the socket, to the frame after the page's text has it.
The page is usable at the frame after its cards and buttons are drawn, counted from the navigation, with no cache.
"""

import itertools
import json
import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from dshd.supervisor.incidents import Incident
from dshd.supervisor.ledger import RECORD
from dshd.testbed.transcript import Transcript
from kit.sites import Size, new_site, start_dshd
from kit.table import compare, row, spread
from kit.timing import interleave, random_phase
from rig.browser import chromium, tab
from rig.crew import Crew, steps, write_plan

NEEDS = ("chromium",)
SAMPLES_A_ROUND = 7
MANY = 10_000
MOST_SECONDS = 0.25

WATCH = """(words) => {
    window.shown = new Promise((resolve) => new MutationObserver((_, observer) => {
        if (!document.body?.textContent.includes(words)) return
        observer.disconnect()
        requestAnimationFrame(() => setTimeout(() => resolve({ at: Date.now(), sinceNavigation: performance.now() })))
    }).observe(document, { subtree: true, childList: true, characterData: true }))
}"""


def furnished(stack, folder, count):
    site = stack.enter_context(new_site(folder))
    site.state.mkdir(mode=0o700, exist_ok=True)
    transcript, output = Transcript(site.state / "comm/transcript.jsonl"), "Error: it failed\n    at plugin.mjs\n" * 10
    for number in range(1, count + 1):
        when = time.time() - (count - number) * 60
        incident = Incident(id=number, opened=when, closed=when + 9, cause="dsh exited at its boot", evidence=output)
        record = {"format": Incident.FORMAT, **incident.model_dump()}  # `save` would sync the disk for each
        site.write(f"double/incidents/{number}/{RECORD}", json.dumps(record))
        transcript.append("the operator", f"twin message number {number}", "A reply of some length. " * 10)
    start_dshd(site, until_known_good=True)
    assert [each["id"] for each in site.poll("incidents")["incidents"][-1:]] == [count] * bool(count)
    site.link = site.json("url")["page"]
    return site


def usable(browser, site):
    with tab(browser) as page:
        page.add_init_script(f"({WATCH})('Take snapshot')")
        page.goto(site.link)
        return page.evaluate("shown")["sinceNavigation"] / 1000


def change_shown(site, page, plan, numbers):
    site.poll("plan resume", id=plan)
    page.evaluate(WATCH, words := f"change {next(numbers)}.")
    random_phase()
    began = time.time()
    site.poll("plan hold", id=plan, note=words)
    return page.evaluate("shown")["at"] / 1000 - began


def measure(folder, rounds):
    many = MANY * Size.times
    with ExitStack() as stack:
        sites = {"empty": furnished(stack, folder / "empty", 0), "full": furnished(stack, folder / "full", many)}
        browser, count = stack.enter_context(chromium()), rounds * SAMPLES_A_ROUND
        title = f"{many:,} incidents and transcript entries"
        loads = interleave(count, **{key: partial(usable, browser, site) for key, site in sites.items()})
        yield compare(f"The page is usable, {title}", loads["full"], "empty", loads["empty"], at_most=1.5, unit="ms")

        def changing(site):
            Crew(site.model)
            plan = site.json("plan", "create", write_plan(site, tasks=steps("a")))["id"]
            site.await_seat(plan, "endeavour", "waiting")  # for its verdict, so no agent is at work meanwhile
            (page := stack.enter_context(tab(browser))).goto(site.link)
            return partial(change_shown, site, page, plan, itertools.count())

        shown = interleave(count, **{key: changing(site) for key, site in sites.items()})
        full, empty = (spread(shown[key], "ms") for key in ("full", "empty"))
        verdict = "met" if median(shown["full"]) <= MOST_SECONDS else "missed"
        yield row(f"A change shows on the page, {title}", full, "empty", empty, "-", "250 ms", verdict)
