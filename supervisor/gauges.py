"""The metrics that are read at the moment of a scrape."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import get_args

import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..base.errors import DshdError
from ..harness.findings import fatal
from ..harness.sight import Cause
from ..plans import liveness
from .lifesupport import STATES
from .ops.status import other_state, summaries
from .pair import Pair


class Gauges(Collector):
    def __init__(self, pair: Pair) -> None:
        self._pair, self._parts = pair, pair.main
        self._version = version("dshd")

    def collect(self) -> Iterator[Metric]:
        parts = self._parts
        life = parts.keeper.life
        build = GaugeMetricFamily("dshd_build_info", "Versions in use.", labels=["version", "dsh_version"])
        build.add_metric([self._version, life.dsh.version if life and life.dsh else ""], 1)
        yield build

        # Not `instance`, which Prometheus sets itself.
        states = GaugeMetricFamily(
            "dshd_instance_state", "1 for the state that each dsh is in.", labels=["role", "state"]
        )
        others = {"trial": parts.gate.instance, "standby": parts.spare.standby.instance}
        for role, present in {
            "main": parts.state,
            "testbed": self._pair.testbed.state,
            **{role: other_state(each) for role, each in others.items()},
        }.items():
            for state in STATES:
                states.add_metric([role, state], state == present)
        yield states

        yield GaugeMetricFamily(
            "dshd_next_boot_ok", "0 if the next boot would fail.", not fatal(parts.next_boot.findings)
        )
        waiting = len(self._pair.errands.waiting)
        yield GaugeMetricFamily("dshd_approvals_waiting", "Requests of agents that wait for a person.", waiting)
        yield from self._plans()
        with suppress(DshdError):
            yield from self._snapshots()
        if life:
            with suppress(psutil.Error):
                server = life.instance.server() or life.instance.process
                cpu, memory = server.cpu_times(), server.memory_info().rss
                yield GaugeMetricFamily("dshd_dsh_resident_memory_bytes", "Resident memory of main.", memory)
                yield CounterMetricFamily(
                    "dshd_dsh_cpu_seconds", "CPU time of this run of main.", cpu.user + cpu.system
                )

    def _plans(self) -> Iterator[Metric]:
        plans = summaries(self._pair)
        seats = [seat for plan in plans for seat in plan.seats]
        states = ["held" if plan.hold else "active" for plan in plans]
        yield _tally("dshd_plans", "Plans that have not ended.", "state", ("active", "held"), states)
        yield _tally("dshd_plan_seats", "Their seats.", "liveness", liveness.STATES, [each.liveness for each in seats])
        causes = [each.cause for each in seats]
        yield _tally("dshd_plan_seats_stopped", "Those that have stopped.", "cause", get_args(Cause), causes)
        interrupted = len(self._pair.resumer.interrupted)
        yield GaugeMetricFamily("dshd_chats_interrupted", "Ordinary chats that a crash has cut short.", interrupted)

    def _snapshots(self) -> Iterator[Metric]:
        stats = self._parts.site.store.stats()
        yield GaugeMetricFamily("dshd_snapshots", "Snapshots kept.", stats.count)
        yield GaugeMetricFamily("dshd_snapshot_store_bytes", "Disk space that they take.", stats.disk_bytes)
        if stats.newest:
            yield GaugeMetricFamily("dshd_snapshot_age_seconds", "Age of the newest one.", time.time() - stats.newest)
        for good in self._parts.known_good.snapshots()[:1]:
            yield GaugeMetricFamily(
                "dshd_last_known_good_timestamp_seconds", "When last known good was taken.", good.created
            )


def _tally(name: str, meaning: str, label: str, values: Sequence[str], found: Sequence[str | None]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value in values:
        family.add_metric([value], found.count(value))
    return family
