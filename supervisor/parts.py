"""The parts that look after one home, wired together. A command without a daemon starts none of their loops."""

from collections.abc import Collection

import psutil

from ..base.threads import in_thread
from ..harness.versions import Dsh
from ..testbed.gate import Candidate, Gate
from ..testbed.pristine import FailedChecks, PristineChecks
from ..testbed.trial import Limits, Trial
from .admission import Admission
from .builds import Builds
from .chosen import ChosenDsh
from .confinement import make_base_confinement
from .drain import Drain
from .evolutions import Evolution
from .evolve import Evolver
from .judge import Judge
from .keeper import Keeper
from .knowngood import KnownGood
from .launcher import Launcher
from .ledger import Ledger
from .life import Life
from .lifesupport import WORKING, Facts, State, state_of
from .metrics import Metrics
from .nextboot import NextBoot
from .pulse import Pulse
from .recovery import Recovery
from .site import Site
from .sparebrain import SpareBrain
from .upkeep import Upkeep
from .writer import HomeWriter


class Parts:
    def __init__(self, site: Site, *, is_daemon: bool) -> None:
        settings = site.settings
        self.site = site
        self.is_daemon = is_daemon
        self.page_url: str | None = None
        self.orphans: list[psutil.Process] = []
        """What earlier runs of main have left running."""
        self.pulse = pulse = Pulse()
        self.metrics = metrics = Metrics()
        self.chosen = chosen = ChosenDsh(site)
        self.gate = gate = Gate(
            site.state / "standby",
            site.home,
            settings.port,
            lambda: site.choose_free_port(site.trial_port),
            site.environment,
            site.aliases,
            settings.evolve.pass_secrets,
            PristineChecks(site.main_state, self._run_pristine_trial),
            lambda: make_base_confinement(site),
        )
        builds, evolutions = Builds(site), Ledger(Evolution, site.state / "evolutions")
        gate.head_start_of = builds.head_start_of
        self.admission = admission = Admission(site, chosen, gate, evolutions)
        self.launcher = Launcher(site, chosen, builds, admission)
        self.keeper = keeper = Keeper(site, self.launcher, metrics, pulse, self._get_pristine_failures)
        self.next_boot = next_boot = NextBoot(site, gate, chosen, keeper, pulse)
        self.known_good = known_good = KnownGood(site, next_boot)
        self.drain = drain = Drain(site, keeper)
        self.writer = writer = HomeWriter(site, keeper, chosen, drain, admission.check_dsh)
        self.judge = judge = Judge(site, gate, keeper, known_good, metrics)
        self.evolver = evolver = Evolver(
            site, evolutions, keeper, chosen, judge, drain, writer, next_boot, metrics, pulse
        )
        self.spare = spare = SpareBrain(site, gate, chosen, known_good)
        self.recovery = Recovery(
            site, keeper, chosen, gate, known_good, next_boot, writer, evolver, spare, metrics, pulse
        )
        self.upkeep = Upkeep(site, keeper, chosen, known_good, writer, evolver, self.recovery)

    @property
    def state(self) -> State:
        life = self.keeper.life
        alive = life is not None and not life.instance.exited.is_set()
        return state_of(
            Facts(
                wanted=not self.site.intent.stopped,
                alive=alive,
                fitness=life.fitness if life and not life.asked_to_stop else None,
                silent=bool(life and life.cause_of_silence),
                has_fault=self.keeper.fault is not None,
                recovery_at_work=self.site.side == "main" and self.recovery.is_at_work,
                safe_mode=self.site.intent.safe_mode,
            )
        )

    @property
    def root_url(self) -> str:
        """Where a browser finds this dsh, without a login token."""
        options, life = self.site.dsh_options, self.keeper.life
        return (
            life.instance.gateway.root_url if life else options.public_url or f"{options.get_origin(self.site.port)}/"
        )

    @property
    def main_works(self) -> bool:
        return self.state in WORKING

    async def _get_pristine_failures(self, life: Life) -> FailedChecks:
        dsh = life.dsh or await self.chosen.get_or_none()
        return await self.gate.pristine_checks.get(dsh) if dsh else {}

    async def _run_pristine_trial(self, dsh: Dsh, ignored_keys: Collection[str]) -> Trial:
        timeout_seconds = self.site.settings.health.busy_after
        limits = Limits(timeout_seconds, timeout_seconds, soak=0, ignored_keys=ignored_keys)
        with self.site.holding_trees():
            tree = await in_thread(self.site.make_pristine_tree)
            return await self.gate.run_trial(Candidate(tree, dsh), limits)
