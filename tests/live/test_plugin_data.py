"""What a plugin writes inside the profile is data: never rolled back or merged, and never in a change's way."""

import json
import sqlite3
from contextlib import closing

from rig import plugins
from rig.deployment import PATCH
from rig.model import tool
from rig.waiting import until

NOTES = "profiles/web/plugins/notes"
# It does not load without its notes, and keeps writing: a log, a file that it replaces, and a database.
NOTES_CODE = """import { appendFileSync, readFileSync } from 'node:fs'
import { rename, writeFile } from 'node:fs/promises'
import { DatabaseSync } from 'node:sqlite'
const here = import.meta.dirname
export function apply(ctx) {
  readFileSync(`${here}/notes.txt`)
  const database = new DatabaseSync(`${here}/store`)
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS rows (x)')
  const timer = setInterval(async () => {
    appendFileSync(`${here}/notes.txt`, `${process.env.DSHD_LAUNCH.split(':')[0]}\\n`)
    database.exec('INSERT INTO rows VALUES (1)')
    const temporary = `${here}/${crypto.randomUUID()}`
    await writeFile(temporary, JSON.stringify(Date.now()))
    await rename(temporary, `${here}/state.json`)
  }, 20)
  ctx.effect(() => () => clearInterval(timer))
}
"""


def test_a_plugins_data_survives_every_change_and_blocks_none(dshd):
    dshd.write(f"{NOTES}/index.mjs", NOTES_CODE)
    dshd.write(f"{NOTES}/notes.txt", "first\n")
    dshd.write(f"{NOTES}/rules.json", "{}")
    dshd.add_rows("- insert:\n    - id: notes\n      name: ./plugins/notes/index.mjs\n")
    dshd.configure({"dsh": str(dshd.dsh)})  # the snapshot records the dsh that dshd would choose
    before_any_run = dshd.json("snapshot")["id"]
    notes = "first\n"

    def assert_notes_have_grown():
        nonlocal notes
        until(lambda: len(dshd.read(f"{NOTES}/notes.txt")) > len(notes))
        previous_notes, notes = notes, dshd.read(f"{NOTES}/notes.txt")
        assert notes.startswith(previous_notes)
        assert set(notes.split()) == {"first", "main"}

    dshd.start().await_all_good()
    dshd.write(f"{NOTES}/rules.json", "not loaded yet")
    dshd.add_rows("# an edit\n")
    until(lambda: [change["path"] for change in dshd.json("diff")["changes"]] == [f"{NOTES}/rules.json"], every=0.5)
    dshd.write(f"{NOTES}/rules.json", "{}")
    assert {f"{NOTES}/{name}" for name in ("notes.txt", "state.json", "store")} <= set(dshd.json("snapshot")["data"])

    client = dshd.client()
    chat = client.open_chat(dshd.home / NOTES)
    client.ask(chat, "@@read rules.json")
    client.ask(chat, tool("write", file_path="rules.json", content="by the agent"))
    assert dshd.json("rollback", before_any_run)["changed"] == [PATCH, f"{NOTES}/rules.json"]
    assert_notes_have_grown()

    dshd.await_all_good()
    with dshd.crashing():
        dshd.write(f"{NOTES}/index.mjs", plugins.EXITS_SILENTLY)
    assert dshd.await_incident()["repairs"][0]["steps"] == [f"restored {NOTES}"]
    assert_notes_have_grown()

    dshd.ctl("testbed", "up")
    until(lambda: "testbed" in (dshd.twin / NOTES / "notes.txt").read_text())
    (dshd.twin / NOTES / "index.mjs").write_text(f"{NOTES_CODE}// from the twin\n")
    assert [change["path"] for change in dshd.json("testbed", "diff")["changes"]] == [f"{NOTES}/index.mjs"]
    dshd.ctl("twin", "evolve")
    assert_notes_have_grown()

    dshd.ctl("stop")
    assert json.loads(dshd.read(f"{NOTES}/state.json"))
    with closing(sqlite3.connect(dshd.home / NOTES / "store")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM rows").fetchone()[0] >= len(notes.split()) - 5
