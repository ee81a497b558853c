"""Keys, as people type them."""

from collections.abc import Iterable
from difflib import SequenceMatcher


def as_key(typed: object) -> str:
    return str(typed).strip().lower().replace("-", "_")


def likeness(key: str, other: str) -> float:
    """From 0 to 1. Dotted keys are also alike when their last parts are."""
    pairs = ((key, other), (key.rpartition(".")[2], other.rpartition(".")[2]))
    return max(SequenceMatcher(None, *pair).ratio() for pair in pairs)


def nearest(key: str, known: Iterable[str]) -> str:
    return max(known, key=lambda candidate: likeness(key, candidate))
