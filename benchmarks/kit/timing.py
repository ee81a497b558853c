"""Taking samples."""

import random
import time
from collections import defaultdict
from functools import partial


def interleave(rounds, **contenders):
    """Each contender's samples. The order is shuffled every round, so that drift in the machine favours none."""
    samples = defaultdict(list)
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            samples[name].append(contenders[name]())
    return dict(samples)


def named(title, sample, variants):
    """Contenders that take the same sample, each with another variant."""
    return {f"{title}: {name}": partial(sample, variant) for name, variant in variants.items()}


def each(samples, field):
    return [getattr(sample, field) for sample in samples]


def seconds(action, *arguments):
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def command_seconds(site, *command, **options):
    """The whole process, from spawn to exit. It must succeed."""
    began = time.monotonic()
    # With a timeout, `subprocess` polls for the exit, which would add to a quick command's time.
    done = site.run(*command, timeout=None, **options)
    took = time.monotonic() - began
    assert done.returncode == 0, f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return took


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def random_phase():
    """dshd, monit and supervisord each look once a second."""
    time.sleep(random.random())
