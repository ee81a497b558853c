"""Every kind of trouble once, in a seeded order. `make bench ARGS=chaos` goes on for a thousand steps."""

from dshd.base.confinement import Bubblewrap, find_backend
from rig.chaos import Chaos
from rig.deployment import Deployment
from rig.disks import small_disk
from rig.waiting import until


def test_the_promises_hold_through_each_kind_of_trouble(tmp_path):
    with small_disk(tmp_path / "disk", 128) as disk, Deployment(tmp_path, home_name="disk/home") as dshd:
        chaos = Chaos(dshd.furnish(), disk, seed=1)
        for step in chaos.rng.sample([*chaos.weights], len(chaos.weights)):
            chaos.take(step)
        # dshd, main, the next main, the twin and the bystander, and bubblewrap as the twin's parent.
        expected_count = 6 if isinstance(find_backend(), Bubblewrap) else 5
        until(lambda: chaos.usage().processes == expected_count, seconds=10)
