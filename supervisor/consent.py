"""What an agent may do by itself, and what only with a person's approval. Pure."""

from typing import Literal

from ..harness.bridge import FULL_ACCESS

Ruling = Literal["go", "ask", "refuse"]


def rule(marked: Literal["free", "approved", "never"], policy: str, access: str | None) -> Ruling:
    """`access` is the calling chat's. Of an agent's shell it is not known."""
    if marked == "never":
        return "refuse"
    needs_none = marked == "free" or policy == "never" or (policy == "sandboxed" and access == FULL_ACCESS)
    return "go" if needs_none else "ask"
