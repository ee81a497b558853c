"""What dshd counts and times as it happens. Gauges are read at the scrape, in `gauges`."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from .lifesupport import Reason

PLANNED_REASONS = ("restart", "rollback", "evolve", "recovery", "undo")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.restarts = Counter("dshd_restarts", "Restarts of main.", ["reason"], registry=registry)
        self.evolutions = Counter("dshd_evolutions", "Evolves that have ended.", ["outcome"], registry=registry)
        self.incidents = Counter("dshd_incidents", "Incidents that have ended.", ["kind"], registry=registry)
        self.probe_seconds = Histogram(
            "dshd_probe_duration_seconds",
            "Time that main took to answer a probe.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 2),
            registry=registry,
        )
        self.recovery_seconds = Histogram(
            "dshd_recovery_duration_seconds",
            "Time from losing main to a main that works.",
            buckets=(1, 2, 5, 10, 30, 60, 300, 1800),
            registry=registry,
        )
        self.gate_seconds = Histogram(
            "dshd_gate_duration_seconds",
            "Time that the gate took to judge a change.",
            buckets=(0.5, 2, 5, 10, 30, 120),
            registry=registry,
        )
        # A series that first appears with the value 1 shows no increase.
        for reason in (*get_args(Reason), *PLANNED_REASONS):
            self.restarts.labels(reason)
        for outcome in ("applied", "refused", "rolled-back", "unfinished"):
            self.evolutions.labels(outcome)
        for kind in ("environment", "data", "config", "unknown"):
            self.incidents.labels(kind)
