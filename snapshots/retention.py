"""Which snapshots pruning lets go."""

from collections.abc import Collection, Sequence

from .model import Snapshot

DAY_SECONDS = 86_400


def expired(
    snapshots: Sequence[Snapshot], *, spare: Collection[str], keep_last: int, keep_days: int, now: float
) -> list[str]:
    """`snapshots` come oldest first. Days are UTC, and today is the first of `keep_days`."""
    newest_of_day = {snapshot.created // DAY_SECONDS: snapshot.id for snapshot in snapshots}
    kept = {
        *spare,
        *(snapshot.id for snapshot in snapshots if snapshot.label is not None),
        *(snapshot.id for snapshot in snapshots[::-1][:keep_last]),
        *(id for day, id in newest_of_day.items() if max(now // DAY_SECONDS - day, 0) < keep_days),
    }
    return [snapshot.id for snapshot in snapshots if snapshot.id not in kept]
