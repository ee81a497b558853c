"""A trial with each confinement that works here, beside the same trial with none.

The time is from staging to the end of dsh, with no soak. No setting turns confinement off, so this calls the gate.
"""

import asyncio
import time
from functools import partial

from dshd.base.confinement import Bubblewrap, Confinement, Landlock, is_usable
from dshd.harness import locate
from dshd.harness.versions import Dsh
from dshd.supervisor.site import Site
from dshd.testbed.gate import Candidate, Gate
from dshd.testbed.trial import Limits
from kit.sites import new_site
from kit.table import compare
from kit.timing import interleave
from rig.deployment import get_version

NEEDS = ()
BACKENDS = {"bubblewrap": Bubblewrap("bwrap"), "Landlock": Landlock()}
LIMITS = Limits(boot=120, silence=120, soak=0)
SAMPLES_PER_ROUND = 3


def time_trial(deployment, candidate, backend):
    gate = Gate(
        deployment.state / "standby",
        candidate.tree.home,
        deployment.port,
        choose_port=lambda: deployment.spare_port,
        environment=deployment.environment,
        aliases=(),
        pass_secrets=(),
        pristine_checks=None,
        get_confinement=lambda: Confinement(backend),
    )
    start_time = time.monotonic()
    trial = asyncio.run(gate.run_trial(candidate, LIMITS))
    assert trial.works and trial.has_completed_turn, trial.findings
    return time.monotonic() - start_time


def measure(directory, rounds):
    backends = {name: backend for name, backend in BACKENDS.items() if is_usable(backend)}
    assert backends, "this system offers no confinement"
    with new_site(directory) as deployment:
        dsh = Dsh(locate.parse_command(deployment.dsh), get_version(deployment.dsh))
        run = partial(time_trial, deployment, Candidate(Site(str(deployment.home), {}).capture(), dsh))
        run(None)  # the first trial creates the stage
        contenders = {name: partial(run, backend) for name, backend in (backends | {"none": None}).items()}
        samples = interleave(SAMPLES_PER_ROUND * rounds, **contenders)
    for name in backends:
        yield compare(f"A trial under {name}", samples[name], "unconfined", samples["none"], at_most=1.1)
