"""A thousand seeded steps of trouble, and what dshd holds on to after them. It takes an hour, so it must be named.

dshd itself is only killed in the first half, so that the second shows whether one dshd grows. `--rounds` is the seed:
an odd one runs with `preload: always`.
"""

import sys
import traceback
from collections import Counter

from kit.table import compare, row
from rig.chaos import Chaos
from rig.deployment import Deployment
from rig.disks import small_disk

NEEDS = ()
STEPS, LOOK_EVERY = 1000, 10
FLAT = 1.1
UNITS = {"memory": "MiB", "descriptors": "", "threads": "", "processes": "", "disk": "MiB"}


def measure(folder, seed):
    broken, usage = Counter(), []
    with small_disk(folder / "disk", 512) as disk, Deployment(folder, home_name="disk/home") as dshd:
        chaos = Chaos(dshd.furnish(), disk, seed)
        for number in range(1, STEPS + 1):
            step = chaos.choose(sparing_dshd=number > STEPS // 2)
            try:
                chaos.take(step)
            except Exception:  # one run is to find all that it can
                broken[step.__name__] += 1
                print(f"step {number}, {step.__name__}:\n{traceback.format_exc()}{dshd.log[-3000:]}", file=sys.stderr)
            if number % LOOK_EVERY == 0:
                usage.append(chaos.usage())
                print(f"step {number}: {usage[-1]}", file=sys.stderr, flush=True)
    verdict = f"missed: {dict(broken)}" if broken else "met"
    yield row(
        f"Steps of {STEPS:,} after which a check failed, seed {seed}", str(broken.total()), "-", "-", "-", "0", verdict
    )
    tenth = len(usage) // 10
    for name, unit in UNITS.items():
        late, early = (
            [getattr(each, name) for each in part] for part in (usage[-tenth:], usage[6 * tenth : 7 * tenth])
        )
        yield compare(f"{name.capitalize()} in the last tenth", late, "in the seventh", early, at_most=FLAT, unit=unit)
