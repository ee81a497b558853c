"""Tiny plugins that break dsh on purpose."""

import json

THROWS = "export function apply() { throw new Error('broken on purpose') }"
EXITS_SILENTLY = "process.exit(1)"
HANGS_AT_BOOT = "export const apply = () => new Promise(() => setInterval(() => {}, 1000))"
DEADLOCK = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"
ON_MAIN = "process.env.DSHD_LAUNCH.startsWith('main')"


def doing(statement):
    return f"import * as fs from 'node:fs'\nexport function apply(ctx) {{ {statement} }}\n"


BREAKS_EVERY_TURN = "export const inject = ['llm']\n" + doing("ctx.on('llm/stream', ({ no }) => no.such.thing)")


def after(seconds, statement):
    return doing(f"setTimeout(() => {{ {statement} }}, {seconds * 1000})")


def on_cue(cue, statement):
    """Once each time the file `cue` appears, which it then removes."""
    path = json.dumps(str(cue))
    return doing(
        f"setInterval(() => {{ if (fs.existsSync({path})) {{ fs.rmSync({path}); {statement} }} }}, 50).unref()"
    )


def spin(seconds):
    return f"for (const end = Date.now() + {seconds * 1000}; Date.now() < end;) {{}}"


def listens(port, reply="hello"):
    return f"""import {{ createServer }} from 'node:http'
export async function apply(ctx) {{
  const server = createServer((_, response) => response.end('{reply}'))
  await new Promise((resolve, reject) => server.once('error', reject).listen({port}, '127.0.0.1', resolve))
  ctx.effect(() => () => server.close())
}}
"""


def waits_for(cue, role):
    """It makes the file `cue`, and holds up the boot of a trial, or of main, until that is gone."""
    cue.touch()
    waiting = f"process.env.DSHD_LAUNCH.startsWith('{role}') && fs.existsSync('{cue}')"
    return f"{doing('')}while ({waiting}) await new Promise((go) => setTimeout(go, 20))\n"
