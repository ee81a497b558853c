"""One home with its own user folder, ports and model, and the dshd that looks after it."""

import atexit
import functools
import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from dshd.harness import locate
from dshd.harness.versions import Dsh
from dshd.supervisor import builds
from dshd.supervisor.address import open_socket
from dshd.testbed import pristine
from prometheus_client.parser import text_string_to_metric_families

from . import programs
from .client import Client
from .model import Model
from .waiting import is_running, reserved_ports, until

PATCH = "profiles/web/cordis.patch.yml"
MANIFEST = "profiles/web/package.json"
API_KEY = "sk-test-0123456789abcdef"

QUICK = {"health.interval": "250ms", "health.stable_after": "2s", "evolve.soak": "500ms", "evolve.notice": "1s"}

# This row does not read the variables, and no test makes a search, but it too must lead nowhere.
_SEARCH_ON_LOOPBACK = "- id: web-deepseek-api\n  config:\n    baseURL: {url}\n"

_SHARED_BUILDS = (programs.WHEEL, programs.NPM_PINNED, programs.DEFAULT_DSH)


class Deployment:
    def __init__(self, root, dsh=programs.DEFAULT_DSH, home_name="home"):
        self._resources = ExitStack()
        self.root, self.dsh, self.program = root, dsh, programs.DSHD
        self.home, self.workspace = root / home_name, root / "workspace"
        self.state = self.home / "double"
        self.twin = self.state / "testbed"
        self.port = self._resources.enter_context(reserved_ports())
        self.spare_port = self.port + 4
        self.model = self._resources.enter_context(Model())
        self.daemon = None
        self.run_arguments = []
        self.writable_paths = [root]
        """For the plugins that write marker files from a trial or the twin. Tests of confinement clear it."""
        self.examined_as = dsh if dsh in _SHARED_BUILDS else None
        """dshd's trial of a new build costs three boots, so its result is shared. None leaves it to this dshd."""
        self._children = []
        self._mark = str(uuid.uuid4())
        for folder in (self.workspace, root / "user"):
            folder.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "PATH": programs.PATH,
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": API_KEY,
            "DEEPSEEK_BASE_URL": self.model.url,
            "DEEPSEEK_SEARCH_BASE_URL": self.model.url,
            "PKG_NATIVE_CACHE_PATH": str(programs.TOOLS / "cache"),  # or the wheel unpacks 80 MB for each test
            "npm_config_update_notifier": "false",
            "npm_config_offline": "true",
            "TEST_DEPLOYMENT": self._mark,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while leftovers := self.processes():
            for process in leftovers:
                with suppress(psutil.Error):
                    process.kill()
        for child in self._children:
            child.wait()
        self._resources.close()

    # Files

    def furnish(self):
        """A home as a person has it: dsh has made its profile."""
        composed = self.run_dsh("--profile", "web", "--dump-config", check=True)
        if "id: web-deepseek-api\n" in composed.stdout:
            self.write("cordis.patch.yml", _SEARCH_ON_LOOPBACK.format(url=self.model.url))
        return self

    def write(self, path, text, mode=None):
        write(self.home / path, text, mode)

    def read(self, path):
        return (self.home / path).read_bytes().decode()

    def add_rows(self, text, path=PATCH):
        self.write(path, self.read(path).replace("\n[]\n", "\n") + text)

    def add_plugin(self, name, code="export function apply() {}"):
        self.write(f"profiles/web/plugins/{name}.mjs", code)
        self.add_rows(plugin_row(name))

    def install_plugin(self, spec):
        self.run_dsh("plugin", "--profile", "web", "add", spec, check=True)

    def change_set(self, files):
        folder = self.root / f"change-{uuid.uuid4().hex[:6]}"
        for path, text in files.items():
            write(folder / path, text)
        return folder

    def plugin_change(self, name, code="export function apply() {}"):
        rows = self.read(PATCH).replace("\n[]\n", "\n") + plugin_row(name)
        return self.change_set({PATCH: rows, f"profiles/web/plugins/{name}.mjs": code})

    def fixture(self, name):
        """A copy, with the modes that git loses and a port that is ours."""
        folder = shutil.copytree(programs.FIXTURES / name, self.root / name, dirs_exist_ok=True)
        if (credentials := folder / ".credentials.yaml").exists():
            credentials.chmod(0o644 if name.endswith("mode-open") else 0o600)
        if name.endswith("port-pinned"):
            write(folder / PATCH, (folder / PATCH).read_text().replace("4290", str(self.spare_port)))
        return folder

    def files(self, *tops):
        """Bytes and modes of the home, or of some of it, without dshd's own folder and dsh's cache."""
        names = tops or [each.name for each in self.home.iterdir() if each.name not in ("double", "cache")]
        paths = [path for name in names for path in (self.home / name, *(self.home / name).rglob("*"))]
        return {
            str(path.relative_to(self.home)): (path.lstat().st_mode, _content(path))
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def settled_files(self):
        """Once dsh has written out what it had buffered."""
        files = None
        while files != (files := self.files()):
            time.sleep(1)
        return files

    def config(self):
        return self.files("profiles/web", "cordis.patch.yml", "settings.yaml", ".env", "AGENTS.md", "skills")

    # Processes

    def run(self, *command, **options):
        options = {"cwd": self.workspace, "env": self.environment, "timeout": 280, **options}
        return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)

    def run_dsh(self, *arguments, **options):
        return self.run(*shlex.split(str(self.dsh)), *arguments, **options)

    def spawn(self, *command, **options):
        options = {"cwd": self.workspace, "env": self.environment, "stdin": subprocess.DEVNULL, **options}
        self._children.append(subprocess.Popen([*map(str, command)], start_new_session=True, **options))
        return self._children[-1]

    def start_dsh_by_hand(self, port=None, options=()):
        """The process, and its login link."""
        printed = self.root / f"by-hand-{uuid.uuid4().hex[:6]}.log"
        with printed.open("w") as output:
            command = [*shlex.split(self.dsh), "web", *options, "--no-open", "--port", port or self.port]
            child = self.spawn(*command, stdout=output, stderr=output)
        return child, until(lambda: printed.read_text().partition("dsh web: ")[2].split()[:1])[0]

    def processes(self, role=None):
        """All that this deployment has started, at any remove; or those that dshd launched in one role."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                variables = process.environ()
                is_ours = variables.get("TEST_DEPLOYMENT") == self._mark and is_running(process.pid)
                if is_ours and (role is None or variables.get("DSHD_LAUNCH", "").startswith(role)):
                    found.append(process)
        return found

    # dshd

    def configure(self, settings=None):
        defaults = QUICK | {"isolation.writable_paths": json.dumps([*map(str, self.writable_paths)])}
        self.write(
            "double/dshd.yaml", "".join(f"{key}: {value}\n" for key, value in (defaults | (settings or {})).items())
        )

    def launch(self, settings=None):
        if settings or not (self.state / "dshd.yaml").exists():
            self.configure(settings)
        if self.dsh and self.examined_as and not (self.state / "preload").exists():
            shared = _head_start(self.examined_as)
            dsh = Dsh(locate.parse_command(str(self.dsh)), get_version(self.examined_as))
            if (shared.parent.with_name(pristine.FILE)).exists():
                pristine.PassingBuilds(fingerprints=[pristine.get_fingerprint(dsh)]).save(self.state / pristine.FILE)
            own = self.state / "preload" / builds.name_of(dsh)
            shutil.copytree(shared, own, ignore=shutil.ignore_patterns("cache"))
            (own / "cache").symlink_to(shared / "cache")
        with (self.root / "dshd.out").open("a") as output:
            named = ["--dsh", self.dsh] if self.dsh else []
            command = [self.program, "run", "--port", self.port, *named, *self.run_arguments]
            self.daemon = self.spawn(*command, stdout=output, stderr=output)
        return self

    def start(self, settings=None):
        """Until main works and has a last known good."""
        self.launch(settings)
        self.await_status(lambda status: works(status) and status["last_known_good"])
        return self

    def reload(self, settings):
        adoptions = self.log.count("adopted dsh")
        self.configure(settings)
        self.daemon.send_signal(signal.SIGHUP)
        until(lambda: self.log.count("adopted dsh") > adoptions)
        self.await_status(works)

    def start_impatient(self, settings=None):
        """For a test of a hang: dshd waits little longer than a boot takes on this machine, under this load."""
        boot = json.loads(self.start().read("double/last-known-good"))["boot_seconds"]
        self.reload({"health.busy_after": 2 + 2.5 * boot, **(settings or {})})

    def stop_dshd(self, how=signal.SIGTERM):
        self.daemon.send_signal(how)
        return self.daemon.wait(60)

    def ctl(self, *words, expect=0, input=""):
        """What a person reads."""
        done = self.run(self.program, "ctl", *words, input=input)
        assert expect in (done.returncode, None), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def json(self, *words, expect=0):
        done = self.run(self.program, "ctl", *words, "--json")
        assert expect in (done.returncode, None), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return json.loads(done.stdout)

    def begin(self, *words):
        """A command that is left running. `finish` gives its exit status and its JSON."""
        return self.spawn(self.program, "ctl", *words, "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def status(self):
        return self.json("status", expect=None)

    def poll(self, operation, **arguments):
        """Straight on the socket, because a `ctl` for each look would take the processor from dsh."""
        with suppress(OSError, ValueError), open_socket(str(self.home), listen=False) as channel:
            channel.sendall(json.dumps({"operation": operation, "arguments": arguments}).encode() + b"\n")
            return json.loads(channel.makefile().readline()).get("result", {})
        return {}

    def await_status(self, holds, seconds=120):
        def look():
            assert self.daemon.poll() is None, "dshd has exited"
            return status if (status := self.poll("status")) and holds(status) else None

        return until(look, seconds, every=0.25)

    def await_main(self, state="healthy", other_than=None):
        def holds(status):
            return status["main"]["state"] == state and (other_than is None or status["main"]["pid"] != other_than)

        return self.await_status(holds)["main"]

    def await_incident(self, seconds=240):
        """The newest one, once it is over."""

        def closed():
            incidents = self.poll("incidents").get("incidents")
            return incidents and incidents[-1]["closed"] and incidents[-1]

        return until(closed, seconds, every=0.5)

    def plan_made_by(self, chat, prompt):
        def numbers():
            return {each["id"] for each in self.poll("plan list").get("plans", ())}

        known = numbers()
        self.client().prompt(chat, prompt)
        return until(lambda: numbers() - known).pop()

    def await_plan(self, number, holds=lambda plan: plan["outcome"], seconds=90):
        return until(lambda: (plan := self.poll("plan show", id=number)) and holds(plan) and plan, seconds, every=0.05)

    def await_seat(self, number, name, liveness):
        return seat(self.await_plan(number, lambda plan: seat(plan, name).get("liveness") == liveness), name)

    def plan_events(self, number):
        with closing(sqlite3.connect(self.state / "plans/plans.db")) as log:
            return [json.loads(data) for (data,) in log.execute("SELECT data FROM events WHERE plan = ?", (number,))]

    def page(self, path, **options):
        return httpx.get(f"http://127.0.0.1:{self.port + 3}{path}", trust_env=False, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.page("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def servers(self):
        """Every dsh that is running on this home, and any that is held to be the next."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if "--no-open" in process.cmdline() and process.environ()["DSH_HOME"] == str(self.home):
                    found.append(process.pid)
        return found

    def await_all_good(self):
        """Until last known good is the home as it is."""

        def is_marked():
            good = self.status().get("last_known_good")
            return good and not self.json("diff", good)["changes"] and good

        return until(is_marked, every=0.5)

    @property
    def pid(self):
        return self.status()["main"]["pid"]

    def crash(self):
        os.kill(pid := self.pid, signal.SIGKILL)
        until(lambda: not is_running(pid))
        return pid

    @contextmanager
    def crashing(self):
        """dsh is dead during the block, and dshd only learns of it afterwards."""
        pid = self.pid
        self.daemon.send_signal(signal.SIGSTOP)
        os.kill(pid, signal.SIGKILL)
        try:
            yield pid
        finally:
            self.daemon.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return (self.root / "dshd.out").read_text()

    # dsh

    def client(self, which="url"):
        return Client(self.poll("url")[which])

    def completes_a_turn(self, client=None):
        """With a tool call. Returns the chat."""
        client = client or self.client()
        write(self.workspace / "note.txt", word := uuid.uuid4().hex)
        chat = client.open_chat(self.workspace)
        assert word in client.ask(chat, "@@read note.txt")
        return chat


@functools.cache
def get_version(dsh):
    environment = {"PATH": programs.PATH, "PKG_NATIVE_CACHE_PATH": str(programs.TOOLS / "cache")}
    return subprocess.check_output([*shlex.split(dsh), "--version"], env=environment, text=True).strip()


@functools.cache
def _head_start(dsh):
    atexit.register(shutil.rmtree, root := tempfile.mkdtemp(prefix="dshd-head-start-"))
    with Deployment(Path(root), dsh) as first:
        first.examined_as = None
        first.furnish().launch({"health.stable_after": "100ms"})
        first.await_status(lambda _: any(first.state.glob("preload/*/verdict.json")))
        return next(first.state.glob("preload/*"))


@contextmanager
def outside_temp(dsh=programs.DEFAULT_DSH):
    """For a sandboxed agent. dsh's sandbox hides the system's temporary folder, where no real home is."""
    programs.system_program("bwrap")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, Deployment(Path(root), dsh) as deployment:
        yield deployment.furnish()


def works(status):
    return status["main"]["state"] in ("healthy", "degraded")


def seat(plan, name):
    return next((each for each in plan["seats"] if each["name"] == name), {})


def states(plan):
    return [task["state"] for task in plan["tasks"]]


def finish(command):
    printed, _ = command.communicate(timeout=240)
    return command.returncode, json.loads(printed)


def plugin_row(name):
    return f"- insert:\n    - id: {name}\n      name: ./plugins/{name}.mjs\n"


def write(path: Path, text, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if mode:
        path.chmod(mode)


def _content(path):
    return os.readlink(path) if path.is_symlink() else path.read_bytes()
