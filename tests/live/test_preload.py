"""A preloaded dsh is the same dsh, and any doubt means a plain boot."""

import json
import signal
import sys

import psutil
import pytest
from rig import plugins, wrappers
from rig.deployment import Deployment, works
from rig.waiting import is_running, tells_of_threads, until

ALWAYS = {"preload": "always", "health.stable_after": "100ms"}
IS_PRELOADED = "fs.readFileSync('/proc/self/environ', 'utf8').includes('\"line\"')"

# What a plugin sees as it is imported and in a turn, and what a child of dsh gets.
WITNESS = """import * as fs from 'node:fs'
import { execFileSync } from 'node:child_process'
const atImport = { ...process.env }
export function apply(ctx) {
  testify()
  ctx.on('session/event', (_, { type }) => { if (type === 'turn/start') testify() })
}
function testify() {
  const child = execFileSync('/bin/sh', ['-c', 'env | sort; ls /dev/fd/ | wc -l; pwd']).toString()
  const own = { argv: process.argv, execArgv: process.execArgv, cwd: process.cwd(), umask: process.umask() }
  const globals = Reflect.ownKeys(globalThis).map(String).filter((name) => name.includes('dshd'))
  fs.writeFileSync(`witness.${process.pid}`, JSON.stringify({ atImport, env: process.env, child, globals, ...own }))
}
"""


def starts(dshd):
    return [
        "preloaded" if line.endswith("preloaded") else "plain"
        for line in dshd.log.splitlines()
        if " started dsh" in line
    ]


def await_held(dshd, other_than=None):
    """Once it has done all that it does before its boot."""
    held = psutil.Process(dshd.await_status(lambda status: status["held_pid"] not in (None, other_than))["held_pid"])
    until(lambda: held.cpu_percent(0.3) == 0)
    return held


def test_a_build_is_preloaded_only_once_it_has_passed_both_ways_and_is_then_the_same_dsh(each_build):
    dshd = each_build
    dshd.examined_as = None
    dshd.environment["NODE_OPTIONS"] = "--max-old-space-size=900"
    dshd.write(".env", "FROM_THE_FILE=1\n")
    dshd.add_plugin("witness", WITNESS)
    dshd.launch({"health.stable_after": "1h"}).await_status(works)

    def portrait():
        client = dshd.client()
        dshd.completes_a_turn(client)
        request = next(each for each in reversed(dshd.model.requests) if each.get("tools"))
        rows = client.call("pluginInventory/list", {})["entries"]
        rows = sorted((each["moduleName"], each["enabled"], str(each["fiberPhase"])) for each in rows)
        seen = json.loads((dshd.workspace / f"witness.{dshd.pid}").read_text())
        seen["atImport"].pop("VIPSHOME", None)  # one of dsh's packages sets it as it is imported, which is now sooner
        return seen, rows, request["tools"]

    dshd.ctl("restart")
    plain = portrait()
    dshd.reload({"health.stable_after": "100ms"})
    until(lambda: "passed its trial both plain and preloaded" in dshd.log)
    dshd.ctl("restart")

    assert starts(dshd) == ["plain", "plain", "preloaded"] and portrait() == plain
    assert (
        plain[0]["atImport"]["FROM_THE_FILE"] == "1" and "NODE_OPTIONS=--max-old-space-size=900\n" in plain[0]["child"]
    )
    assert "DSHD_PRELUDE" not in plain[0]["child"] and "COMPILE_CACHE" not in plain[0]["child"]
    assert dshd.servers() == [dshd.pid]  # so it costs nothing when idle


def test_a_build_whose_shutdown_outlasts_the_grace_period_is_preloaded(tmp_path):
    block_exit = """if (process.env.DSHD_LAUNCH?.startsWith('trial')) process.prependListener('exit', () => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
    })"""
    with Deployment(tmp_path, wrappers.make_dsh_with_preload(tmp_path / "bin", block_exit)) as dshd:
        dshd.furnish().start({"health.stable_after": "100ms"})

        until(lambda: "preloaded" in dshd.log)

        assert "passed its trial both plain and preloaded" in dshd.log


def test_a_held_dsh_does_nothing_takes_over_after_a_crash_and_ends_with_dshd(dshd):
    dshd.add_plugin("witness", WITNESS)
    first = await_held(dshd.start(ALWAYS))
    files = dshd.settled_files()
    first.kill()
    held = await_held(dshd, other_than=first.pid)

    assert dshd.files() == files
    assert not held.net_connections() and not (dshd.workspace / f"witness.{held.pid}").exists()
    assert dshd.status()["notes"] == []
    assert dshd.await_main(other_than=dshd.crash())["pid"] == held.pid
    dshd.completes_a_turn()

    following = await_held(dshd)
    dshd.stop_dshd(signal.SIGKILL)
    until(lambda: not is_running(following.pid))
    assert dshd.servers() == [held.pid]


@pytest.mark.skipif(not tells_of_threads(), reason="this kernel gives no early sign of an exit")
def test_the_next_dsh_loads_as_the_last_one_dies_but_not_after_a_crash_an_edit_or_an_evolve(dshd):
    def after_a_crash():
        dshd.await_main(other_than=dshd.crash())
        return starts(dshd)[-1]

    def after_a_first_crash(edit=lambda: None):
        dshd.ctl("restart")
        edit()
        return after_a_crash()

    dshd.launch({"health.stable_after": "1h"}).await_status(works)

    # On a busy machine dshd may get to the sign only after the exit.
    assert "preloaded" in (after_a_first_crash() for _ in range(5)) and dshd.servers() == [dshd.pid]
    assert after_a_crash() == "plain"
    assert after_a_first_crash(lambda: dshd.add_plugin("added")) == "plain"

    dshd.ctl("evolve", dshd.plugin_change("on-probation"))
    assert after_a_crash() == "plain"


def test_a_changed_env_file_means_a_plain_boot_and_off_turns_it_off(dshd):
    dshd.add_plugin("witness", WITNESS)
    dshd.start().ctl("evolve", dshd.change_set({".env": "ADDED_LATER=1\n"}))
    assert "ADDED_LATER" in (dshd.workspace / f"witness.{dshd.pid}").read_text()
    dshd.ctl("restart")

    dshd.reload({"preload": "off"})
    dshd.ctl("restart")

    assert starts(dshd) == ["plain", "plain", "preloaded", "plain"] and dshd.servers() == [dshd.pid]


@pytest.mark.skipif(sys.platform != "linux", reason="its plugin reads /proc")
def test_a_failed_preloaded_boot_is_not_blamed_on_the_users_files(dshd):
    dshd.start({"health.stable_after": "100ms"})

    for name, fault in {"exits": "process.exit(1)", "throws": "throw new Error('only when preloaded')"}.items():
        dshd.ctl("evolve", dshd.plugin_change(name, plugins.doing(f"if ({IS_PRELOADED}) {fault}")))

        assert starts(dshd)[-2:] == ["preloaded", "plain"] and dshd.status()["main"]["state"] == "healthy"
        assert "a plain boot worked where that had failed" in dshd.ctl("status")
        dshd.ctl("undo")
        assert starts(dshd)[-1] == "plain"
        dshd.write(next(dshd.state.glob("preload/*/verdict.json")), '{"format": 1, "doubt": null}')
    assert dshd.json("incidents")["incidents"] == [] and dshd.metric("dshd_restarts_total", reason="exit") == 0
