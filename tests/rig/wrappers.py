"""Commands that run the real dsh with a small difference, as another build or a launcher would."""

import json
import shlex

from . import programs
from .deployment import write

# Only dshd's own calls get the 404, so that the test's client can still judge the result.
_HIDE_ENDPOINTS = """
const { Server } = require('node:http')
const emit = Server.prototype.emit
Server.prototype.emit = function (event, request, response) {
  const isHidden = event === 'request' && %s.includes(request.url) && !request.headers['x-test-client']
  return isHidden ? response.writeHead(404).end('not found') : emit.apply(this, arguments)
}
"""


def make_dsh_with_preload(directory, script):
    """Return a command for a dsh that runs `script` first, on every home."""
    write(preload := directory / "preload.cjs", script)
    option = shlex.quote(f"--require {json.dumps(str(preload))}")
    wrapper = f'#!/bin/sh\nNODE_OPTIONS="$NODE_OPTIONS "{option} exec {programs.DEFAULT_DSH} "$@"\n'
    write(directory / "wrapper", wrapper, 0o755)
    return str(directory / "wrapper")


def make_dsh_without_endpoints(directory, methods):
    return make_dsh_with_preload(directory, _HIDE_ENDPOINTS % json.dumps([f"/api/{method}" for method in methods]))


class Launcher:
    """Like npx: its own file never changes, and it looks up the dsh to run at each start."""

    def __init__(self, directory, dsh):
        self._target_file = directory / "target"
        self.command = str(directory / "launcher")
        write(directory / "launcher", f'#!/bin/sh\nread -r dsh < "{self._target_file}"\nexec "$dsh" "$@"\n', 0o755)
        self.install(dsh)

    def install(self, dsh):
        write(self._target_file, f"{dsh}\n")
