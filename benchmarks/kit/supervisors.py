"""dshd and its peers, each keeping its own dsh alive through the same wrapper."""

import json
import os
import shlex
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from rig.deployment import write
from rig.waiting import until

from . import tools
from .bare import BareDsh
from .probe import POLL_SECONDS, await_answer
from .sites import new_site, start_dshd

# It notes its own start, so no polling blurs that. dshd also runs it for the version and the static check.
_WRAPPER = """#!/bin/bash
case "$*" in *--no-open*) echo "$$ $EPOCHREALTIME" >> {spawns};; esac
exec {dsh} "$@"
"""


class Spawn(NamedTuple):
    pid: int
    at: float


class Supervisor:
    def __init__(self, site):
        self.site = site
        self._spawns = site.root / "spawns"
        self._spawns.touch()
        wrapper = site.root / "bin/dsh"
        write(wrapper, _WRAPPER.format(spawns=self._spawns, dsh=shlex.quote(site.dsh)), 0o755)
        site.dsh = str(wrapper)
        self.dsh_command = [site.dsh, "web", "--no-open", "--port", str(site.port)]

    def start(self):
        raise NotImplementedError

    def forget_crashes(self):
        """Make the next crash a first one."""

    @property
    def newest(self):
        pid, at = self._spawns.read_text().splitlines()[-1].split()
        return Spawn(int(pid), float(at))

    def kill_dsh(self):
        """When it was killed, and when the next one started, both on the wrapper's wall clock."""
        old, killed = self.newest, time.time()
        os.kill(old.pid, signal.SIGKILL)
        until(lambda: self.newest != old, every=POLL_SECONDS)
        return killed, self.newest.at

    def _spawn(self, *command):
        with (self.site.root / "supervisor.out").open("a") as output:
            return self.site.spawn(*command, stdout=output, stderr=subprocess.STDOUT)


class Tuned(Supervisor):
    """Besides its own settings, a tuned peer's dsh gets what dshd gives its own: Node's compile cache, warm."""

    def start(self):
        self.site.environment["NODE_COMPILE_CACHE"] = str(self.site.root / "compiled")
        BareDsh(self.site)
        super().start()


class Dshd(Supervisor):
    SETTINGS = {}

    def start(self):
        start_dshd(self.site, **self.SETTINGS)

    def forget_crashes(self):
        # dshd backs off from the second crash within `health.stable_after`. This is quicker than waiting that out.
        self.site.ctl("restart")


class DshdNotPreloading(Dshd):
    SETTINGS = {"settings": 'preload: "off"\n'}


class Pm2(Supervisor):
    """Its defaults, in fork mode."""

    NAME = "pm2"
    SETTINGS = {}

    def start(self):
        site, state = self.site, self.site.root / "pm2"
        site.environment |= {"PM2_HOME": str(state), "PM2_DISABLE_VERSION_CHECK": "true", "PM2_NO_INTERACTION": "true"}
        write(state / "touch", "")  # without it, the first run checks for a new version whatever the variables say
        wrapper, *arguments = self.dsh_command
        application = {"name": "dsh", "script": wrapper, "args": arguments, "interpreter": "none", **self.SETTINGS}
        write(config := site.root / "pm2.json", json.dumps({"apps": [application | {"cwd": str(site.workspace)}]}))
        site.run(tools.find("pm2"), "start", config, check=True)
        self.pid = int((state / "pm2.pid").read_text())

    def restart(self):
        self.site.run(tools.find("pm2"), "restart", "all", check=True)


class TunedPm2(Tuned, Pm2):
    NAME = "pm2, tuned"
    SETTINGS = {"treekill": False, "kill_retry_time": 10, "pmx": False, "vizion": False}


class Runit(Supervisor):
    NAME = "runit"

    def start(self):
        service = self.site.root / "service"
        script = f"#!/bin/sh\ncd {self.site.workspace} && exec {shlex.join(self.dsh_command)}\n"
        write(service / "run", script, 0o755)
        self._spawn(tools.find("runsv"), service)


class TunedRunit(Tuned, Runit):
    NAME = "runit, tuned"


class Supervisord(Supervisor):
    """Its defaults."""

    NAME = "supervisord"
    _CONFIG = """[supervisord]
nodaemon = true
logfile = {root}/supervisord.log
pidfile = {root}/supervisord.pid
childlogdir = {root}
[unix_http_server]
file = {root}/supervisord.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://{root}/supervisord.sock
[program:dsh]
command = {command}
"""

    def start(self):
        self.config = self.site.root / "supervisord.conf"
        values = {"root": self.site.root, "port": self.site.port, "httpok": tools.find("httpok")}
        write(self.config, self._CONFIG.format(command=shlex.join(self.dsh_command), **values))
        self._spawn(tools.find("supervisord"), "-c", self.config)


class TunedSupervisord(Tuned, Supervisord):
    """superlance's `httpok` asks over HTTP every five seconds, which is the shortest tick."""

    NAME = "supervisord, tuned"
    _CONFIG = f"""{Supervisord._CONFIG}autorestart = true
startsecs = 3
startretries = 1000
stopwaitsecs = 1
[eventlistener:httpok]
command = {{httpok}} -E -t 2 -c 401 -p dsh http://127.0.0.1:{{port}}/
events = TICK_5
"""


class Monit(Supervisor):
    """Debian's default: it looks for the process every two minutes."""

    NAME = "monit"
    CYCLE_SECONDS = 120
    _CONFIG = """set daemon {cycle}
set pidfile {root}/monit.pid
set idfile {root}/monit.id
set statefile {root}/monit.state
check process dsh with pidfile {root}/dsh.pid
  start program = "{root}/start" with timeout 5 seconds
  stop program = "{root}/stop"
"""
    # monit does not promise to pass its environment on.
    _START = """#!/bin/sh
cd {workspace}
env {variables} {command} >> {root}/dsh.log 2>&1 &
echo $! > {root}/dsh.pid
"""
    _STOP = """#!/bin/sh
pid=$(cat {root}/dsh.pid)
kill $pid
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 $pid || exit 0; sleep 0.1; done
kill -9 $pid
"""

    def start(self):
        site = self.site
        values = {
            "root": site.root,
            "port": site.port,
            "cycle": self.CYCLE_SECONDS,
            "workspace": site.workspace,
            "command": shlex.join(self.dsh_command),
            "variables": shlex.join(f"{name}={value}" for name, value in site.environment.items()),
        }
        for name, text in (("monitrc", self._CONFIG), ("start", self._START), ("stop", self._STOP)):
            write(site.root / name, text.format(**values), 0o700)
        self._spawn(tools.find("monit"), "-I", "-c", site.root / "monitrc")


class TunedMonit(Tuned, Monit):
    """It asks over HTTP every second, and restarts after two misses."""

    NAME = "monit, tuned"
    CYCLE_SECONDS = 1
    _CONFIG = f"""{Monit._CONFIG}\
  if failed host 127.0.0.1 port {{port}} protocol http status = 401 with timeout 1 seconds for 2 cycles then restart
"""


@contextmanager
def supervising(folder, *kinds, prepare=lambda site: None):
    """One supervisor of each kind, once its dsh answers."""
    with ExitStack() as sites:
        supervisors = [kind(sites.enter_context(new_site(folder / kind.__name__.lower()))) for kind in kinds]
        for supervisor in supervisors:
            prepare(supervisor.site)
            supervisor.start()
            await_answer(supervisor.site.port)
        yield supervisors
