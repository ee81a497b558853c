"""A graph of 64 tasks of uneven length, beside its best schedule and beside the same graph run layer by layer.

Each round draws a new graph, eight tasks wide. The model takes a task's time to answer, 0.3 to 6 s, and dshd is not
told it. The best schedule has no overhead and knows every duration: it is the shortest of 2,000 that give the longest
path priority, with noise.
"""

import heapq
import random
import time
from functools import partial

from kit.sites import new_site, start_dshd
from kit.table import compare
from rig.crew import Crew
from rig.model import tool
from rig.waiting import until

NEEDS = ()
WIDTH, DEPTH, LIMIT = 8, 8, 4
SHORTEST, LONGEST = 0.3, 6.0
SCHEDULES = 2000


def draw():
    layers = [[f"t{depth}-{place}" for place in range(WIDTH)] for depth in range(DEPTH)]
    above = {name: layers[depth - 1] * bool(depth) for depth, layer in enumerate(layers) for name in layer}
    needs = {name: random.sample(layer, min(len(layer), random.randint(1, 2))) for name, layer in above.items()}
    return needs, above, {name: SHORTEST * (LONGEST / SHORTEST) ** random.random() for name in needs}


def best_schedule(needs, takes):
    path = {}
    for name in reversed(needs):
        path[name] = takes[name] + max((path[later] for later in path if name in needs[later]), default=0)

    def simulate():
        waiting, running, done, now = sorted(needs, key=lambda name: -path[name] * random.uniform(0.8, 1)), [], set(), 0
        while waiting or running:
            for name in [each for each in waiting if done.issuperset(needs[each])][: LIMIT - len(running)]:
                waiting.remove(name)
                heapq.heappush(running, (now + takes[name], name))
            now, name = heapq.heappop(running)
            done.add(name)
        return now

    return min(simulate() for _ in range(SCHEDULES))


def run(site, needs, takes):
    crew, client = Crew(site.model), site.client()
    for name in needs:
        crew.at(f"work {name}", partial(time.sleep, takes[name]))
    tasks = [{"id": name, "title": name, "prompt": "Work", "dependsOn": needs[name]} for name in needs]
    chat = client.open_chat(site.workspace)
    client.prompt(chat, tool("orchestrate_tasks", meta={"name": "bench"}, tasks=tasks, concurrency=LIMIT))
    until(lambda: client.endings(chat), seconds=300, every=2)
    assert "(64 completed" in client.said(chat, "assistant")[-1]
    times = {event["type"]: event["time"] / 1000 for event in client.events(chat)}
    return times["tool/result"] - times["tool/call"]


def measure(folder, rounds):
    ours, layered, best = [], [], []
    with new_site(folder / "dshd") as site:
        start_dshd(site)
        for needs, above, takes in (draw() for _ in range(rounds)):
            ours.append(run(site, needs, takes))
            layered.append(run(site, above, takes))
            best.append(best_schedule(needs, takes))
    title = f"A graph of {WIDTH * DEPTH} tasks, {LIMIT} at once"
    yield compare(title, ours, "its best schedule", best, at_most=1.15)
    yield compare(title, ours, "layer by layer", layered)
