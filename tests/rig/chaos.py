"""Random trouble for one deployment. Each step ends with a look at dshd's six promises."""

import os
import random
import signal
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from . import plugins
from .crew import Crew, Pause, steps, write_plan
from .deployment import PATCH, finish, works
from .disks import fill
from .waiting import is_running, until

SETTINGS = {
    "health.stable_after": "300ms",
    "health.frozen_after": "1s",
    "evolve.soak": "100ms",
    "plans.resume_after": "50ms",
    "snapshots.every": "10s",
    "snapshots.keep_last": 10,
    "snapshots.keep_days": 0,
}
GOOD, BAD = "profiles/web/plugins/good.mjs", "broken on purpose"
TURNS_A_CHAT = 25


class Usage(NamedTuple):
    memory: int
    descriptors: int
    threads: int
    processes: int
    disk: int


def good_plugin(version):
    return plugins.doing(f"process.env.GOOD_VERSION = '{version}'")


class Chaos:
    def __init__(self, dshd, disk, seed):
        self.dshd, self.disk, self.rng = dshd, disk, random.Random(seed)
        self.version, self.count, self.chats = 0, 0, []
        self.crew, self.cue = Crew(dshd.model), dshd.root / "cue"
        self.bystander = dshd.spawn("sleep", "infinity")
        dshd.add_plugin("good", good_plugin(0))
        dshd.add_plugin(
            "trap", plugins.on_cue(self.cue, plugins.DEADLOCK).replace("if (", f"if ({plugins.ON_MAIN} && ")
        )
        self._log_read = 0
        dshd.start(SETTINGS | {"preload": "always" if seed % 2 else "restarts"}).ctl("testbed", "init")
        self.saved = dshd.json("snapshot")["id"], 0, dshd.config()

    @property
    def weights(self):
        usual = {self.kill: 4, self.suspend: 4, self.snapshot: 4, self.plan: 4, self.message: 4, self.refused_evolve: 3}
        costly = (self.deadlock, self.bad_edit, self.evolve, self.rollback, self.full_disk, self.kill_during_a_plan)
        return usual | dict.fromkeys(costly, 1) | {self.kill_dshd: 2, self.kill_dshd_in_an_evolve: 1}

    def choose(self, *, sparing_dshd=False):
        weights = {step: each for step, each in self.weights.items() if not (sparing_dshd and "dshd" in step.__name__)}
        return self.rng.choices([*weights], [*weights.values()])[0]

    def take(self, step):
        self.count += 1
        step()
        self.check()

    def check(self):
        dshd = self.dshd
        main = dshd.await_status(lambda status: status["main"]["state"] == "healthy")["main"]
        assert BAD not in "".join(str(each) for path, each in dshd.config().items() if "evolved" in path), "promise 1"
        assert dshd.read(GOOD) == good_plugin(self.version) and "id: good" in dshd.read(PATCH), "promise 2"
        client = dshd.client()
        if self.count % TURNS_A_CHAT == 1:
            self.chats.append(client.open_chat(dshd.workspace))
        assert client.ask(self.chats[-1], f"@@say {self.count}") == str(self.count), "promise 2"
        if self.count % TURNS_A_CHAT == 0:
            assert set(self.chats) <= set(client.chats()) and dshd.json("verify")["ok"], "promise 3"
        assert self.bystander.poll() is None and self._listeners() == [main["pid"]], "promise 4"
        assert not dshd.await_status(lambda status: not status["plans"])["plans"], "promise 5"
        until(lambda: len(dshd.servers()) <= 2, seconds=5)  # main, and the one that is held
        news, self._log_read = dshd.log[self._log_read :], len(dshd.log)
        assert "Traceback" not in news
        time.sleep(0.3)  # until it counts as stable, so that the next failure is a first one

    def usage(self):
        daemon, state = psutil.Process(self.dshd.daemon.pid), self.dshd.state
        own = (each for each in state.rglob("*") if each.is_file() and not {"sessions", "storages"} & {*each.parts})
        disk = 0
        for file in own:
            with suppress(FileNotFoundError):
                disk += file.stat().st_size
        return Usage(daemon.memory_info().rss, daemon.num_fds(), daemon.num_threads(), len(self.dshd.processes()), disk)

    # The steps

    def kill(self):
        self.dshd.await_main(other_than=self.dshd.crash())

    def suspend(self):
        os.kill(pid := self.dshd.pid, signal.SIGSTOP)
        until(lambda: psutil.Process(pid).status() != psutil.STATUS_STOPPED)
        assert self.dshd.await_main()["pid"] == pid, "promise 4"

    def deadlock(self):
        pid = self.dshd.pid
        self.cue.touch()
        self.dshd.await_main(other_than=pid)

    def snapshot(self):
        taken = self.dshd.ctl("snapshot")
        assert "dshd ctl rollback" in taken, "promise 6"
        self.saved = taken.split()[2], self.version, self.dshd.config()

    def rollback(self):
        name, version, files = self.saved
        if name not in self.dshd.ctl("snapshots"):  # it had no label, and was pruned
            return
        said = self.dshd.ctl("rollback", name)
        self.version = version
        assert self.dshd.config() == files, "promise 3"
        assert "dshd ctl undo" in said or "already is" in said, "promise 6"

    def evolve(self):
        assert "dshd ctl undo" in self.dshd.ctl("evolve", self.dshd.change_set({GOOD: good_plugin(self.count)}))
        self.version = self.count

    def refused_evolve(self):
        dshd = self.dshd
        before, code = (dshd.pid, dshd.config()), self.rng.choice([f"{BAD} (", f"{BAD} (", plugins.THROWS])
        assert "evolved" in dshd.ctl("evolve", dshd.plugin_change("evolved", code), expect=1), "promise 6"
        assert (dshd.pid, dshd.config()) == before, "promise 1"

    def bad_edit(self):
        dshd = self.dshd
        dshd.await_all_good()
        known, patch = dshd.poll("incidents")["incidents"][-1:], dshd.read(PATCH)
        with dshd.crashing():
            if self.rng.random() < 0.5:
                dshd.write(PATCH, patch + "- id: session-title\n  config: {never: closed\n")
            else:
                dshd.write("profiles/web/plugins/trap.mjs", plugins.EXITS_SILENTLY)
        until(
            lambda: [each["id"] for each in dshd.poll("incidents")["incidents"][-1:]] != [each["id"] for each in known]
        )
        incident = dshd.await_incident()
        assert incident["repairs"] and incident["undo"], "promises 2 and 6"
        assert dshd.read(PATCH) == patch, "promise 2"

    def message(self):
        if self.dshd.poll("status")["testbed"]["state"] == "stopped":
            self.dshd.ctl("testbed", "up")
        assert self.dshd.json("twin", "message", f"@@say {self.count}")["reply"] == str(self.count)

    def plan(self, during=None):
        dshd, pause = self.dshd, during and self.crew.at("work b", Pause())
        tasks = steps("a", "b")
        tasks[1]["needs"] = ["a"]
        number = dshd.json("plan", "create", write_plan(dshd, kind="dag", tasks=tasks))["id"]
        if during:
            pause.wait()
            during()
            pause.over.set()
        assert dshd.await_plan(number)["outcome"] == "completed", "promise 5"
        self.crew.taken.clear()
        dshd.model.requests.clear()

    def kill_during_a_plan(self):
        self.plan(during=self.kill)

    def kill_dshd(self):
        pid = self.dshd.pid
        self.dshd.stop_dshd(signal.SIGKILL)
        assert is_running(pid) and self.dshd.launch().await_main()["pid"] == pid, "promise 4"

    def kill_dshd_in_an_evolve(self):
        dshd = self.dshd
        evolving = dshd.begin("evolve", dshd.change_set({GOOD: good_plugin(self.count)}))
        time.sleep(self.rng.uniform(0.2, 5))
        dshd.stop_dshd(signal.SIGKILL)
        finish(evolving)
        dshd.launch().await_status(works)
        until(lambda: all(each["phase"] == "done" for each in dshd.poll("evolutions")["evolutions"]), every=0.3)
        newest = dshd.poll("evolutions")["evolutions"][-1:]
        if any(each["outcome"] == "applied" and str(evolving.args[3]) in each["source"] for each in newest):
            self.version = self.count

    def full_disk(self):
        dshd = self.dshd
        files, change, filler = dshd.config(), dshd.change_set({GOOD: good_plugin(-1)}), fill(self.disk)
        try:
            assert "disk is full" in dshd.ctl("evolve", change, expect=1), "promise 6"
            if self.rng.random() < 0.5:
                dshd.crash()
                time.sleep(2)
            assert dshd.config() == files, "promise 3"
        finally:
            filler.unlink()

    def _listeners(self):
        found = []
        for pid in self.dshd.servers():
            with suppress(psutil.Error):
                found += [pid] * any(each.status == "LISTEN" for each in psutil.Process(pid).net_connections())
        return found
